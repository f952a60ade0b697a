"""The home folder, and how values are written to it and read back."""
