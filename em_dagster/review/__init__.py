"""The review app, and the answers and audits that it shares with the command line."""
