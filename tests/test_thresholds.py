import ast
import inspect
import re
from itertools import pairwise

from ope import thresholds


def test_each_threshold_has_a_source():
    statements = ast.parse(inspect.getsource(thresholds)).body
    sources = [
        ast.unparse(after) for each, after in pairwise([*statements, ast.Pass()]) if isinstance(each, ast.Assign)
    ]
    assert len(sources) > 30
    assert [text for text in sources if not re.search(r"Sweep\.|\d{4}\)|normal law", text)] == []
