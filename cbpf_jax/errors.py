"""Failures that are the user's to fix. Any other exception is a bug."""


class InputError(ValueError):
    """Bad usage or input. The message is one line that names the cause and the remedy."""
