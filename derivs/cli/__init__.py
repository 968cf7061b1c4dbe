"""The `derivs` command."""

import sys
from importlib import import_module
from importlib.util import find_spec
from io import TextIOWrapper

import typer

from derivs.errors import DerivsError, InputError

COMMANDS = ("check", "derive", "generate", "simulate", "fit", "separate")

app = typer.Typer(
    help="Derive, prove, compile and fit likelihood derivatives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(lambda: None)
for _name in COMMANDS:
    if find_spec(f"derivs.cli.{_name}"):
        app.command()(getattr(import_module(f"derivs.cli.{_name}"), _name))


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        # A pipe on Windows cannot encode every title or arrow.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="derivs")
    except DerivsError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
