"""The options that several commands share, each named as the argument that it becomes."""

from __future__ import annotations

import json
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import click
import numpy as np

from ope.engines import on_cluster
from ope.targets import Target

Command = TypeVar("Command", bound=Callable[..., Any])


def policy(text: str | None) -> Target:
    """A probability such as 0.25 or 1/34, the path of a table (.npy, .json or .csv), or else a column's name."""
    if text is None:
        return None
    try:
        return float(Fraction(text))
    except (ValueError, ZeroDivisionError):
        path = Path(text)
    readers: dict[str, Callable[[Path], Any]] = {
        ".npy": np.load,
        ".json": lambda path: json.loads(path.read_bytes()),
        ".csv": lambda path: np.loadtxt(path, delimiter=",", ndmin=2, encoding="utf-8-sig"),
    }
    if path.suffix.lower() not in readers:
        return text
    try:
        return np.asarray(readers[path.suffix.lower()](path), dtype=float)
    except (ValueError, TypeError, EOFError) as error:
        rule = "one row for each observation and one probability for each action, with no header"
        raise ValueError(f"{text!r} is not a table of numbers: {rule}.") from error


def _columns(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str | None] | None:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write OURS=YOURS, as in reward=click")
    split = (pair.split("=", 1) for pair in pairs)
    return {ours: None if yours in ("", "None") else yours for ours, yours in split} or None


def _behavior(_context: click.Context, _option: click.Parameter, text: str | None) -> Target:
    return policy(text)


def _scheduler(context: click.Context, _option: click.Parameter, address: str | None) -> None:
    if address is not None:
        context.with_resource(on_cluster(address))


def _all(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


POLICY_FORMS = "a column, a probability such as 1/34, or a table in a .csv, .json or .npy file"

columns = click.option(
    "-c",
    "--column",
    "columns",
    multiple=True,
    metavar="OURS=YOURS",
    callback=_columns,
    help="A column's name in your file. 'episode=' makes each row an episode; 'step=' keeps the rows' order.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
target = click.option("--target", help=f"The policy to evaluate: {POLICY_FORMS}.  [default: target_prob]")
evaluation = _all(
    columns,
    click.option("--behavior", callback=_behavior, help="The logging policy, likewise.  [default: behavior_prob]"),
    click.option("--gamma", type=float, default=1.0, show_default=True, help="The discount."),
    click.option("--horizon", type=int, help="Count only so many steps of each episode."),
    click.option("--reward-range", type=(float, float), metavar="LOW HIGH", help="What one step can pay."),
    click.option("--confidence-level", type=float, default=0.95, show_default=True, help="Of the intervals."),
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        callback=_scheduler,
        expose_value=False,
        help="A Dask scheduler, whose workers read the Parquet files under the same paths.",
    ),
)


def echo_json(content: object) -> None:
    click.echo(json.dumps(content, indent=2, allow_nan=False))


def source(files: tuple[str, ...]) -> str | list[str]:
    return files[0] if len(files) == 1 else list(files)


def output(path: str, files: tuple[str, ...]) -> str:
    """`path`, unless writing to it would destroy an input."""
    if Path(path).resolve() in [Path(file).resolve() for file in files]:
        raise ValueError(f"{path!r} is the log itself. Give the output another name.")
    return path
