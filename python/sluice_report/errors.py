"""The error that ends the program with a message."""


class InputError(Exception):
    """Bad usage or bad input. The text names the cause."""
