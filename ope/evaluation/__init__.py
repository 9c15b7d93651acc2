"""`evaluate`, its options, and the one evaluator that every workflow calls."""

from ope.evaluation.evaluation import Evaluation
from ope.evaluation.evaluator import Evaluator, Weighed, evaluate_draws
from ope.evaluation.parts import Draws, LogPart
from ope.evaluation.settings import Settings

__all__ = ["Draws", "Evaluation", "Evaluator", "LogPart", "Settings", "Weighed", "evaluate_draws"]
