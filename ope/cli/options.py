"""The options that several commands share, each named as the argument that it becomes."""

from __future__ import annotations

import json
import pkgutil
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import click
import numpy as np
import pandas as pd

import ope
from ope.engines import on_cluster
from ope.targets import Target

Command = TypeVar("Command", bound=Callable[..., Any])


def policy(text: str | None) -> Target:
    """The policy that `text` names, in one of the `POLICY_FORMS`."""
    if text is None:
        return None
    with suppress(ValueError, ZeroDivisionError):
        numbers = [float(Fraction(part)) for part in text.split(",")]
        return numbers if len(numbers) > 1 else numbers[0]
    readers: dict[str, Callable[[Path], Any]] = {
        ".npy": lambda path: np.load(path).astype(float),
        ".json": lambda path: np.array(json.loads(path.read_bytes()), dtype=float),
        ".csv": _csv_table,
    }
    if read := readers.get(Path(text).suffix.lower()):
        try:
            return read(Path(text))  # type: ignore[no-any-return]
        except (ValueError, TypeError, EOFError) as error:
            rule = "one row for each observation, and one probability for each action"
            raise ValueError(f"{text!r} is not a table with {rule}. {error}") from error
    return imported(text) if re.fullmatch(r"[\w.]+:[\w.]+", text) else text


def _csv_table(path: Path) -> Any:
    """Bare numbers; or a header of actions, after an empty cell or `obs` if the first column holds observations."""
    first = pd.read_csv(path, header=None, nrows=1, dtype=str, keep_default_na=False).iloc[0].str.strip()
    if first.tolist() == ["0", "1"]:
        raise ValueError("Its first line, 0,1, may be a header or a row. Delete a header; write a row as 0.0,1.0.")
    if pd.to_numeric(first, errors="coerce").notna().all() and first.tolist() != [str(i) for i in range(len(first))]:
        return pd.read_csv(path, header=None).to_numpy(float)
    table = pd.read_csv(path, index_col=0 if first.iloc[0] in ("", "obs") else None).astype(float)
    return table.set_axis(table.columns.astype(int), axis=1) if table.columns.str.fullmatch(r"-?\d+").all() else table


def imported(name: str) -> Any:
    """The object `module:name`. The module may be in the current folder."""
    sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ModuleNotFoundError) as error:
        raise ValueError(f"Cannot load {name!r}: {error}.") from None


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


POLICY_FORMS = "a column, 1/34, probabilities such as 0.2,0.8, a table in a .csv, .json or .npy file, or module:name"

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
    click.option(
        "--behavior",
        callback=_behavior,
        help="The logging policy, likewise; or 'fit' to estimate it.  [default: behavior_prob]",
    ),
    click.option("--model", type=click.Choice(["auto"]), help="Always use fitted Q evaluation."),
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


def logs(files: tuple[str, ...], settings: dict[str, Any]) -> Any:
    """What to evaluate. For `--behavior fit`, the files are read here, and the fit is put in `settings`."""
    if not (isinstance(settings["behavior"], str) and settings["behavior"] == "fit"):
        return source(files)
    frame = ope.read_logs(source(files), columns=settings.pop("columns"))
    settings["behavior"] = ope.fit_behavior(frame, rng=settings.get("rng", 0))
    return frame


def output(path: str, files: tuple[str, ...]) -> str:
    """`path`, unless writing to it would destroy an input."""
    if Path(path).resolve() in [Path(file).resolve() for file in files]:
        raise ValueError(f"{path!r} is the log itself. Give the output another name.")
    return path
