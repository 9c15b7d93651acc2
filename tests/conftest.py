import os

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if getattr(item, "callspec", None) and item.callspec.params.get("storage") == "arrow":
        pytest.importorskip("pyarrow", "21", "Minari's own Arrow storage needs pyarrow 21")
