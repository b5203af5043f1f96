"""The one exception that means "the input is at fault, not the program"."""


class InputError(ValueError):
    """A value, setting or file that cannot be used. The message says why, in one paragraph."""
