"""Off-policy evaluation: what would another policy earn, given the logs of this one?"""

from importlib import import_module
from typing import Any

import ope_envs  # noqa: F401

__version__ = "0.1.0"
_HOMES = {
    "ope_datasets.schema": "LogError",
    "ope_datasets.files": "read_logs write_logs",
    "ope_datasets.recorder": "Recorder",
    "ope_datasets.collection": "collect",
    "ope_datasets.unfinished": "close_unfinished drop_unfinished",
    "ope_envs.exact": "exact_value",
    "ope.estimate": "Estimate Finding ReliabilityWarning",
    "ope.evaluation": "evaluate",
    "ope.report": "Report",
    "ope.policies": "EpsilonGreedy Gaussian Mixture Softmax TabularPolicy",
    "ope.models.behavior": "fit_behavior",
    "ope.workflows.samples": "load_sample",
    "ope.workflows.compare": "compare",
    "ope.workflows.rank": "rank",
    "ope.workflows.bound": "bound",
    "ope.workflows.bootstrap": "bootstrap",
    "ope.workflows.distribution": "return_distribution",
    "ope.workflows.sensitivity": "sensitivity",
    "ope.workflows.breakdown": "breakdown",
    "ope.workflows.plan": "plan",
    "ope.workflows.design": "design_behavior",
    "ope.workflows.resample": "resample_episodes",
    "ope.workflows.monitor": "Monitor",
    "ope.workflows.stream": "Stream",
    "ope.workflows.row_weights": "row_weights",
    "ope.workflows.self_test": "self_test",
}


def __getattr__(name: str) -> Any:
    if name == "sampling":
        return import_module("ope.sampling")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(home), name)
    raise AttributeError(name)
