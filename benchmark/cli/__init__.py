"""The command line."""

import io
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from ..errors import LeafbenchError
from ..utils.formatting import escape_unprintable
from ..utils.logging import log_to_stderr
from . import commands, evaluation, selection

app = typer.Typer(
    help="Which plant-disease classifier is best on your images, at what cost, and is the difference real?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(commands.app)
app.add_typer(evaluation.app)
app.add_typer(selection.app)


def _print_version(requested: bool) -> None:
    if requested:
        print(f"leafbench {version('leafbench')}")
        raise typer.Exit


@app.callback()
def handle_global_options(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    # Class names can be in any script, regardless of the locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with log_to_stderr():
            app(arguments, prog_name="leafbench")
    except LeafbenchError as error:
        sys.exit("\n".join(map(escape_unprintable, f"error: {error}".split("\n"))))
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}" if error.filename else error.strerror or error
        sys.exit(f"error: {escape_unprintable(str(cause))}. Completed runs are preserved; rerun the command to resume.")
