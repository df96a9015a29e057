"""The gpucyto command."""

import atexit
import gc as garbage
import logging
import os
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gpucyto.cli import align, benchmark, inspect, match, spade
from gpucyto.cli.demo import demo
from gpucyto.cli.options import EVERYDAY, HEADINGS
from gpucyto.errors import BackendError, GpucytoWarning, InputError


class GroupedHelp(TyperCommand):
    """Plain --help with its options under headings, which Typer itself gives only in boxes."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in ("Arguments", *HEADINGS)}
        for parameter in self.get_params(ctx):
            heading = getattr(parameter, "rich_help_panel", None) or EVERYDAY
            if record := parameter.get_help_record(ctx):
                sections["Arguments" if parameter.param_type_name == "argument" else heading].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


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
    spade.cell_types,
    spade.spade,
    spade.apply,
    spade.regroup,
    spade.compare,
    spade.plot,
    align.align,
    match.match,
    match.distances,
    inspect.doctor,
    benchmark.benchmark,
):
    app.command(cls=GroupedHelp, context_settings={"ignore_unknown_options": command is match.match})(command)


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


def _show_warning(message: Warning | str, *origin: Any) -> None:
    """Without the line of code, which means nothing to the user of a command."""
    print(f"Warning: {message}", file=sys.stderr)


def main() -> None:
    atexit.register(garbage.freeze)  # spares half a second of collecting, just before the system frees everything
    warnings.showwarning = _show_warning  # type: ignore[assignment]
    warnings.simplefilter("always", GpucytoWarning)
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
