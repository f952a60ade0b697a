"""Grouping the records of one or more sources among themselves."""
