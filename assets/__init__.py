"""Dagster assets, checks and jobs: thin calls into the engine."""
