"""Remake the figures of docs/coverage-and-variance.md, by running that page's own code.

Run: python examples/tutorial_figures.py
"""

import re
from contextlib import chdir
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"

if __name__ == "__main__":
    page = (DOCS / "coverage-and-variance.md").read_text(encoding="utf-8")
    with chdir(DOCS / "images"):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
