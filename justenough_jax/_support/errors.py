"""The exceptions that mean "the input is at fault, not the program"."""


class InputError(ValueError):
    """A value, setting or file that cannot be used. The message says why, in one paragraph."""


class Diverged(ArithmeticError):
    """Training blew up before it had made any model worth keeping."""
