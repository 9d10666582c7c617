"""The `skerry` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import os
import signal
import sys

import typer

from skerry.cli import explaining, optimizing, problems, runs, steering, studies, views
from skerry.evolve.errors import SkerryError
from skerry.evolve.system.secrets import mask_output, masked_pieces
from skerry.terminal import warn

app = typer.Typer(
    help="Discover better programs with a language model that learns from its results.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (optimizing, problems, runs, steering, explaining, studies, views):
    app.add_typer(group.app)


def main() -> None:
    """Run the command line. An error that is meant for the user is printed without a traceback."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    mask_output()
    try:
        app(prog_name="skerry")
    except SkerryError as error:
        warn(masked_pieces(f"Error: {error}"))
        sys.exit(error.exit_status)
    except BrokenPipeError:
        os._exit(1)
