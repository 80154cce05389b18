"""Gathers the commands, and turns every error into one line."""

import io
import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from ..errors import PunchcardError
from .authoring import diff, explain, lint, test
from .erase import erase
from .exchange import export, import_
from .memory import mcp, memory
from .play import play
from .serve import keys, serve
from .story import render
from .upkeep import backup, check

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.command()
def demo() -> None:
    """Play a short scripted story, and show what each step does. Needs no model and no download."""
    # rich is slow to import, and no other command should wait for it.
    from .demo import play as play_demo

    play_demo()


app.command()(play)
app.command()(render)
app.command()(explain)
app.command()(lint)
app.command()(test)
app.command()(diff)
app.command("import")(import_)
app.command()(export)
app.command()(serve)
app.add_typer(keys, name="keys")
app.add_typer(memory, name="memory")
app.command()(mcp)
app.command()(check)
app.command()(backup)
app.add_typer(erase, name="erase")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("punchcard"))
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Builds the prompt for each turn of a long LLM roleplay."""


def main() -> None:
    logging.basicConfig(format="warning: %(message)s", level=logging.WARNING)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a pipe in a code page that cannot hold most stories.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        status = app(prog_name="punchcard", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except (PunchcardError, OSError) as error:
        status = _fail(str(error), 1)
    except typer.Abort:
        status = 130
    except typer.TyperException as error:
        status = _fail(error.format_message(), error.exit_code)
    sys.exit(status if isinstance(status, int) else 0)


def _fail(message: str, status: int) -> int:
    if message.strip():
        print("error:", " ".join(message.splitlines()), file=sys.stderr)
    return status
