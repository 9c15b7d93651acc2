"""Which model, if any, assists the evaluation of a target."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property, partial
from typing import Any

import numpy as np

from ope.engines.memory import InMemory
from ope.estimators.catalogue import AUTO
from ope.evaluation.settings import Settings
from ope.kernel import Facts, Layout, Source
from ope.models.fitted_q.model import FittedQ
from ope.models.labels import Vocabulary, is_discrete, seed_of
from ope.models.tabular.counts import Coding, Counts, count_halves
from ope.models.tabular.model import TabularModel
from ope.models.values import GivenModel, ValueModel
from ope.policies.distributions import Distribution, distribution
from ope.policies.given import has_obs_labels, is_policy, placed
from ope.thresholds import FEWEST_TO_FIT, MOST_FEATURES, ROWS_A_STATE, SMALL_LOG
from ope.types import Floats, Target
from ope_datasets.log.schema import SPACES, LogError
from ope_datasets.log.starts import Starts

# Limits of time and memory.
CHEAP_TABLE, LARGEST_TABLE = 5_000_000, 100_000_000  # states × actions × steps, unasked and when asked for
CHEAP_STEPS = 2_000
CHEAP_FIT = 200_000  # rows, for fitted Q evaluation unasked
CHEAP_DIMENSIONS = 64

Survey = tuple[Facts, float, int, tuple[Vocabulary, Vocabulary] | None]
"""The facts, the total sample weight, how many parts are continuous, and the distinct observations and actions."""


class ModelChooser:
    """Keeps the counts, which serve every target."""

    def __init__(self, layouts: Source[Layout], roles: Collection[str], settings: Settings) -> None:
        self.layouts, self.roles, self.settings = layouts, roles, settings
        self._asked = any(each.reads_model for each in settings.declared)
        self._needed = self._asked or settings.model is not None
        self._needs_table = any("marginal_ratio" in each.reads for each in settings.declared)
        self._surveys: dict[bool, Survey] = {}
        self._counts: dict[tuple[int, bytes, bool], tuple[Coding, tuple[Counts, Counts]]] = {}

    @cached_property
    def _starts(self) -> Starts:
        if not any(role in self.roles for role in SPACES):
            return Starts()
        first, *others = set(self.layouts.reduce(lambda layout: [layout.log.table.starts]))
        if others:
            raise LogError(f"The columns {SPACES} differ between rows. Evaluate each environment's log by itself.")
        return first

    def choose(self, target: Target, *, regress: bool = False, remembers: bool = False) -> ValueModel | None:
        """The user's regressor or columns, or else a table; failing those our own regression, if it is needed.

        With `regress` that is also fitted wherever it is cheap. `remembers` asks for just the table whose states hold
        the previous action.
        """
        settings, policy = self.settings, placed(target, self._starts) if is_policy(target) else None
        auto = AUTO in (settings.estimators or ())
        if settings.estimators and not (self._asked or auto):
            return None
        has_columns = "q_value" in self.roles or "state_value" in self.roles
        if has_columns and settings.model is None and not self._needs_table:
            return GivenModel()
        if policy is not None and "obs" in self.roles and "action" in self.roles:
            tabular = self._tabular(policy, remembers) if settings.model is None else None
            if tabular or remembers:
                return tabular
            acts = hasattr(policy, "sample") or hasattr(policy, "probs")
            if acts and not self._needs_table and (self._needed or ((regress or auto) and self._cheap_fit(policy))):
                return self._fitted(policy)
        if self._needed:
            raise ValueError(
                "A model needs the columns `obs` and `action`, and a `target` that has `probs` or `sample`: a table, a "
                "function or a policy. `mis` and `mdr` also need discrete observations, no `model`, and at most "
                f"{LARGEST_TABLE:,} states × actions × steps. Or give your own model, as `q_value` and `state_value`."
            )
        return None

    def _tabular(self, policy: Any, remembers: bool) -> TabularModel | None:
        if not hasattr(policy, "probs"):
            return None
        if (labelled := has_obs_labels(policy)) not in self._surveys:
            self._surveys[labelled] = self.layouts.reduce(partial(_survey, labelled))
        facts, sample_weight, continuous, vocabularies = self._surveys[labelled]
        if continuous or vocabularies is None:
            return None
        observations, taken = vocabularies
        if (first := distribution(policy, observations.values[:1])) is None:
            return None
        seldom = observations.values.ndim > 1 and ROWS_A_STATE * len(observations) > facts.rows > SMALL_LOG
        if seldom and not self._needs_table:
            return None  # tuples that seldom repeat are measurements, in whole numbers
        seed, actions = seed_of(self.settings.rng), first.probs.shape[1]
        steps = max(self.settings.horizon or 0, facts.longest)
        columns = first.columns(taken.values)
        coding = Coding(observations, actions, taken, columns, facts, sample_weight / facts.episodes, seed, remembers)
        size = coding.states * actions * steps
        if size > LARGEST_TABLE or (not self._needed and (size > CHEAP_TABLE or steps > CHEAP_STEPS)):
            return None
        if (key := (actions, columns.tobytes(), remembers)) not in self._counts:
            self._counts[key] = coding, self.layouts.reduce(partial(count_halves, coding=coding))
        table = np.repeat(_table(policy, observations, first), coding.states // len(observations), axis=0)
        return TabularModel(*self._counts[key], table, self.settings.gamma, self.settings.horizon)

    def _cheap_fit(self, policy: Any) -> bool:
        if not isinstance(self.layouts, InMemory):
            return False
        layout, table = self.layouts.part, self.layouts.part.log.table
        obs = table.batch("obs")
        first, inputs = distribution(policy, obs[:1]), np.size(obs[0])
        features = inputs * (1 if first is None else first.probs.shape[1])
        small = layout.rows <= CHEAP_FIT and inputs <= CHEAP_DIMENSIONS and features <= MOST_FEATURES
        numeric = obs.dtype.kind in "biuf" and (first is not None or table.batch("action").dtype.kind in "biuf")
        return bool(small and numeric and Facts.of(layout).units >= FEWEST_TO_FIT)

    def _fitted(self, policy: Any) -> FittedQ:
        if not isinstance(self.layouts, InMemory):
            raise ValueError(
                "Fitted Q evaluation needs the log in memory. Load a sample of its episodes, or fit a model yourself "
                "and add its `q_value` and `state_value` columns."
            )
        settings = self.settings
        regressor = None if isinstance(settings.model, str) else settings.model
        return FittedQ(self.layouts.part, policy, regressor, settings.gamma, settings.horizon, seed_of(settings.rng))


def _survey(labelled: bool, layout: Layout) -> Survey:
    """For a policy with `probs`, whose actions are labels even if they are numbers such as 0.5."""
    log = layout.log
    obs, action = log.table.batch("obs"), log.table.batch("action")
    discrete = (labelled or is_discrete(obs)) and action.size == len(action)
    sample_weight = len(log) if log.sample_weights is None else float(log.sample_weights.sum())
    vocabularies = (Vocabulary(obs), Vocabulary(action.ravel())) if discrete else None
    return Facts.of(layout), sample_weight, int(not discrete), vocabularies


def _table(policy: Any, observations: Vocabulary, first: Distribution) -> Floats:
    """Observations × actions, in the columns of `first`."""
    whole = distribution(policy, observations.values)
    assert whole is not None
    table = whole.probs if whole.labels is None else whole.over(first.actions)
    return np.asarray(table / table.sum(axis=1, keepdims=True))
