"""The gpucyto command."""

import logging
import os
import sys
from typing import Annotated

import typer

from gpucyto.cli import benchmark, inspect, match, spade
from gpucyto.cli.demo import demo
from gpucyto.errors import BackendError, InputError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    demo,
    inspect.info,
    spade.spade,
    spade.apply,
    spade.plot,
    match.match,
    match.distances,
    inspect.doctor,
    benchmark.benchmark,
):
    app.command(context_settings={"ignore_unknown_options": command is match.match})(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("gpucyto"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """SPADE and QFMatch for mass- and flow-cytometry batches, on a GPU or the CPU."""


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log = logging.getLogger("gpucyto")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        app(prog_name="gpucyto")
    except (InputError, BackendError, OSError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError as error:
        sys.exit(f"Error: out of memory. {error}")
    except SystemExit as ending:
        if ending.code == 130:  # Ctrl-C: files are written whole or not at all, so threads need no waiting for
            print("Stopped. The same command goes on from the finished files.", file=sys.stderr, flush=True)
            os._exit(130)
        raise
