"""The errors that users are meant to see."""


class InputError(Exception):
    """An error that the user can fix. The message names the file, the place and the remedy."""


class DamagedError(InputError):
    """A file that em-dagster stored is missing, or no longer as it was written."""
