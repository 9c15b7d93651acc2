"""What an editor shows of the public names: examples that run, and result types that can be imported and looked up."""

import doctest
import inspect
import re
import runpy
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import ope

DOCS = Path(__file__).parent.parent / "docs"
REFERENCE = runpy.run_path(str(DOCS / "reference.py"))
EXTRAS = {"ope.integrations.torch": "torch", "ope.integrations.sb3": "stable_baselines3"}
RETURNED_AND_CONSTRUCTED = {ope.Stream, ope.TabularPolicy, ope.sampling.Blend, ope.estimators.Estimator}
ONLY_GIVEN = {ope.Policy, ope.VectorRecorder, ope.estimators.Batch}


def public(module):
    return {
        f"{module}.{name}": thing
        for name in import_module(module).__all__
        if callable(thing := getattr(import_module(module), name))
    }


@pytest.fixture(params=REFERENCE["MODULES"])
def module(request):
    pytest.importorskip(EXTRAS.get(request.param, "ope"))
    return request.param


def classes_in(annotation):
    if inspect.isclass(annotation) and annotation.__module__.startswith("ope"):
        yield annotation
    for part in get_args(annotation):
        yield from classes_in(part)


def returned_by(thing):
    """Our classes that a function returns, or that a class gives through its fields and documented members."""
    if not inspect.isclass(thing):
        annotation = thing.__annotations__["return"]
        if isinstance(annotation, str):  # `pd.Series[float]` is for type checkers only
            annotation = eval(re.sub(r"(pd\.\w+)\[\w+\]", r"\1", annotation), vars(sys.modules[thing.__module__]))
        return set(classes_in(annotation))
    if thing is ope.estimators.Weights:  # users treat it as an array
        return set()
    ours = {
        name for base in thing.__mro__ if base.__module__.startswith("ope") for name in inspect.get_annotations(base)
    }
    fields = [get_type_hints(thing)[name] for name in ours - REFERENCE["INTERNAL"] if not name.startswith("_")]
    given = [returned_by(function) for _, function, _ in REFERENCE["members"](thing)]
    return set().union(*map(classes_in, fields), *given)


@pytest.mark.filterwarnings("ignore:.* unfinished of ", "ignore:::minari")
def test_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    runner, failures = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE), []
    for name, thing in public(module).items():
        if "minari" not in name or find_spec("minari"):
            runner.run(doctest.DocTestParser().get_doctest(thing.__doc__, {}, name, None, 0), out=failures.append)
    assert not failures, "".join(failures)


def test_whatever_users_call_has_an_example(module):
    things = public(module)
    results = set().union(*map(returned_by, things.values()), {ope.sampling.SampleEstimate}) - RETURNED_AND_CONSTRUCTED
    for name, thing in things.items():
        if thing not in results | ONLY_GIVEN and not (inspect.isclass(thing) and issubclass(thing, Exception)):
            assert "Example:\n" in thing.__doc__ and ">>> " in thing.__doc__ and "+SKIP" not in thing.__doc__, name


def test_result_types_are_exported(module):
    exported = {*public("ope").values(), *public(module).values()}
    assert {name: missing for name, thing in public(module).items() if (missing := returned_by(thing) - exported)} == {}


def test_every_name_is_described_in_the_reference(module):
    reference = (DOCS / "reference.md").read_text(encoding="utf-8")
    for name, thing in public(module).items():
        assert f"### `{name}`" in reference
        assert not thing.__doc__.startswith(f"{thing.__name__}("), f"{name} has only a generated docstring."
