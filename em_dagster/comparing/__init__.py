"""Comparing pairs of records, to get levels of agreement and token evidence."""
