"""The `ope` command. Each subcommand is the `command` of the module with its name."""

from __future__ import annotations

import warnings
from importlib import import_module
from typing import Any

import click

import ope

COMMANDS = ("demo", "evaluate", "check", "rank", "plan", "collect", "compare", "explore")


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    """Imports a subcommand when it is asked for, and turns bad input into one message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"ope.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ope.ReliabilityWarning)  # the printout leads with the verdict
                warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (ValueError, OSError, ModuleNotFoundError) as error:
            raise BadInput(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(ope.__version__, prog_name="ope")
def main() -> None:
    """Off-policy evaluation: what would another policy earn, given the logs of this one?

    \b
    Examples:
      ope demo
      ope evaluate logs.csv --gamma 0.99
      ope compare FrozenLake-v1
    """
