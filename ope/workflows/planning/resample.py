"""A log that looks as if the target had written it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ope.evaluation.candidate import Logged
from ope.policies.given import Target
from ope.results import Finding, Verdict
from ope.sampling.resampling import resample
from ope.workflows.episodes import unclipped_evaluation, warn_if_unreliable, weigh_episodes, weighing_of
from ope_datasets.log.ordering import Index
from ope_datasets.log.schema import IDS, is_ours, our_names
from ope_datasets.log.table import Table


class ResampledLog(NamedTuple):
    """`logs` copies `distinct` of the original episodes. It is as sound as `wis`, whose verdict and findings it has."""

    logs: pd.DataFrame
    distinct: int
    verdict: Verdict
    findings: list[Finding]


def resample_episodes(
    logs: pd.DataFrame, target: Target = None, episodes: int | None = None, **options: Any
) -> ResampledLog:
    """Copy whole episodes in proportion to their weights, to `episodes` of them (by default, as many as there are).

    The copies have our column names, and new labels, with the old in `source_episode`. Their `behavior_logprob` is the
    target's, and copies of one episode share a `cluster`, so that evaluating them counts nothing twice. `options` are
    those of `ope.evaluate`.
    """
    if not isinstance(logs, pd.DataFrame):
        raise ValueError(f"`logs` must be a pandas frame, not a {type(logs).__name__}. `ope.read_logs` reads a file.")
    evaluator, evaluation = unclipped_evaluation(logs, target, options)
    weighed = weigh_episodes(evaluator, target)
    chosen, distinct = resample(
        weighed.log_weights + np.log(weighed.sample_weights), episodes, rng=evaluator.settings.rng
    )
    (copies,) = evaluator.source.reduce(lambda part: [_copies(part, target, chosen)])
    verdict = evaluation.results["wis"].verdict()
    warn_if_unreliable("resampled log", verdict, evaluation.findings)
    return ResampledLog(copies, distinct, verdict, evaluation.findings)


def _copies(part: Logged, target: Target, chosen: Index) -> pd.DataFrame:
    log = part.layout.log
    lengths = log.lengths[chosen]
    episode = np.arange(len(chosen)).repeat(lengths)
    source, step = chosen[episode], np.arange(len(episode)) - (lengths.cumsum() - lengths)[episode]
    rows = log.rows(log.starts[source] + step)
    added = {
        "episode": episode,
        "source_episode": log.labels(chosen)[episode],
        "behavior_logprob": weighing_of(part, target).target.logs()[rows],
    }
    if "step" not in log.table:
        added["step"] = step
    if log.clusters is None:
        added["cluster"] = source
    if log.truncated is not None:  # `horizon` may have cut some short
        added["truncated"] = log.truncated[source] & (step == lengths[episode] - 1)
    frame = _with_our_names(Table(log.table.with_numbers(), log.table.columns))
    frame = frame.drop(columns=["behavior_prob", "sample_weight"], errors="ignore")
    return frame.take(rows).reset_index(drop=True).assign(**added)


def _with_our_names(table: Table) -> pd.DataFrame:
    ours = {
        own: table.labels(role) if role in IDS else table.series(name)
        for role, names in table.names.items()
        for own, name in zip([role] if role in IDS else our_names(role, names), names, strict=False)
    }
    used = {name for role, names in table.names.items() if role not in IDS or len(names) == 1 for name in names}
    others = {name: table.series(name) for name in table.header if name not in used and not is_ours(name)}
    return pd.DataFrame({name: column.array for name, column in (ours | others).items()}, copy=False)
