"""Files, folders and DataFrames into entity sets and labels."""
