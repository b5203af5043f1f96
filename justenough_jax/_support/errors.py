"""The exceptions that mean "the input is at fault, not the program"."""


class InputError(ValueError):
    """A value, setting or file that cannot be used. The message says why, in one paragraph."""


class Question(InputError):
    """A file can be read in more than one way. The message names what would settle it."""


class Diverged(ArithmeticError):
    """Training blew up before it had made any model worth keeping."""
