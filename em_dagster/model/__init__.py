"""The model that a job registers: what a later run reuses, and what a lookup needs."""
