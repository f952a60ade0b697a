"""A job's settings. Flags, YAML files and Python calls all fill these models."""
