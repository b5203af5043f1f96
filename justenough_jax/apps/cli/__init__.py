"""The `justenough` command. Each subcommand imports JAX inside its function, so help is instant.

Exit status: 0 success, 1 a claim or check did not pass, 2 bad input.
"""

import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from justenough_jax import __version__
from justenough_jax._support import terminal
from justenough_jax._support.errors import Diverged, InputError
from justenough_jax.apps.cli.audit import audit
from justenough_jax.apps.cli.compare import compare
from justenough_jax.apps.cli.devices import devices
from justenough_jax.apps.cli.evaluate import evaluate
from justenough_jax.apps.cli.explain import explain
from justenough_jax.apps.cli.gradcheck import gradcheck
from justenough_jax.apps.cli.homework import homework
from justenough_jax.apps.cli.loners import loners
from justenough_jax.apps.cli.new import new
from justenough_jax.apps.cli.playground import playground
from justenough_jax.apps.cli.predict import predict
from justenough_jax.apps.cli.reproduce import reproduce
from justenough_jax.apps.cli.train import train
from justenough_jax.apps.cli.update import update

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
COMMANDS = (
    playground,
    homework,
    new,
    reproduce,
    compare,
    gradcheck,
    train,
    evaluate,
    predict,
    explain,
    update,
    audit,
    loners,
    devices,
)
for command in COMMANDS:
    app.command()(command)


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """The core of machine learning in JAX: understand it, check it and use it."""
    if version or context.invoked_subcommand is None:
        typer.echo(__version__ if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and turn bad input into one message."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal can show σ
    try:
        status = app(arguments, prog_name="justenough", standalone_mode=False) or 0
        sys.stdout.flush()  # so that a full disk shows here
        return status
    except (InputError, Diverged, typer.TyperException) as error:
        message = getattr(error, "format_message", error.__str__)()
        status = 1 if isinstance(error, Diverged) else 2
    except OSError as error:
        message, status = f"{error.filename or 'The output'}: {error.strerror or error}.", 2
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        message, status = (
            "There is not enough memory for this. Try less data, or a smaller model.",
            2,
        )
    terminal.note(f"Error: {message}", style="red")
    try:
        print(
            terminal.to_json({"error": message}) + "\n" if "--json" in arguments else "",
            end="",
            flush=True,
        )
    except OSError:  # drop what could not be written, or Python would try again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def program() -> int:
    """`main`, in a process of its own. Importing JAX makes many objects, and none is garbage."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()  # or they would all be searched again on the way out
    return status
