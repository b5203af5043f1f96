"""The exceptions that mean "the input is at fault, not the program"."""

import traceback
from collections.abc import Sequence
from os import PathLike


class InputError(ValueError):
    """A value, setting or file that cannot be used. The message says why, in one paragraph."""


class Question(InputError):
    """A file can be read in more than one way. The message names what would settle it.

    So that a page can ask in its own terms, the `doubt` may be kept apart from that `advice`, with
    the `choices` of answer, and the `subject` that they are for: a column, or a part of the file.
    """

    def __init__(
        self, doubt: str, advice: str = "", subject: str = "", choices: Sequence[str] = ()
    ) -> None:
        super().__init__(f"{doubt} {advice}".strip())
        self.doubt, self.subject, self.choices = doubt, subject, tuple(choices)


class Diverged(ArithmeticError):
    """Training blew up before it had made any model worth keeping."""


def described(error: BaseException, file: PathLike) -> str:
    """What went wrong in a user's file, in one line that says where."""
    if isinstance(error, InputError):
        return str(error)
    lines = [
        at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == str(file)
    ]
    place = f"{file}, line {lines[-1]}" if lines else file
    reason = str(error).strip().partition("\n")[0]
    return f"{place}: {type(error).__name__}: {reason}"
