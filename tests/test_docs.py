import re
import subprocess
import sys
from pathlib import Path

import pytest

import ope

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for example in examples(page):
        for optional in "torch", "stable_baselines3":
            if optional in example:
                pytest.importorskip(optional)
        exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_is_current():
    made = subprocess.run([sys.executable, ROOT / "docs" / "reference.py"], capture_output=True, check=True).stdout
    assert made.decode() == (ROOT / "docs" / "reference.md").read_text(encoding="utf-8"), "Run docs/reference.py."


def test_importing_is_light():
    heavy = "{'scipy', 'pandas', 'sklearn', 'matplotlib', 'torch', 'dask'}"
    subprocess.run([sys.executable, "-c", f"import sys, ope; assert not {heavy} & set(sys.modules)"], check=True)
    assert all(getattr(ope, name) for name in ope.__all__)
