"""The em-dagster command."""
