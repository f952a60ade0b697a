"""From pairs of records to levels of agreement and token evidence."""
