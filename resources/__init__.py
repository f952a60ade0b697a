"""Dagster resources: the artifact store and MLflow."""
