import dataclasses
import inspect
import warnings

import pytest
from logs import coin_log

import ope
from ope.evaluation import Settings
from ope.types import Options

TAKE_OPTIONS = "evaluate rank breakdown plan bootstrap bound sensitivity return_distribution resample_episodes"


def test_the_typed_options_are_those_of_evaluate_with_its_defaults():
    parameters = inspect.signature(ope.evaluate).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.kind == each.KEYWORD_ONLY}
    assert defaults == dataclasses.asdict(Settings())
    assert set(defaults) == set(Options.__annotations__)


@pytest.mark.parametrize("name", [*TAKE_OPTIONS.split(), "design_behavior", "Monitor", "compare"])
def test_a_mistyped_option_is_named_with_its_likely_spelling(name):
    with pytest.raises(TypeError, match=f"`{name}` has no option 'gama'. Did you mean 'gamma'"):
        getattr(ope, name)(None, gama=0.9)


def test_so_is_a_functions_own_argument():
    with pytest.raises(TypeError, match="Did you mean 'resamples'"):
        ope.bootstrap(None, resample=200)
    with pytest.raises(TypeError, match="Did you mean 'self_normalize'"):
        ope.sampling.estimate([1], [0], self_normalise=True)
    with pytest.raises(TypeError, match=r"The choices are .*gamma"):
        ope.evaluate(None, discount=0.9)


@pytest.mark.parametrize("call", [ope.evaluate, ope.bootstrap, lambda logs: ope.Monitor(logs).update(None)])
def test_a_warning_points_at_the_users_line(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(coin_log([30] * 50, target=0.9))
    assert [each.filename for each in caught] == [__file__]
