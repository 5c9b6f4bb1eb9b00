"""What ends the program with a message."""


class Refusal(Exception):
    """Bad usage or bad input. The text names the cause."""
