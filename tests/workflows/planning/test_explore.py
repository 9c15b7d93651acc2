import shutil

import pytest
from click.testing import CliRunner
from scipy.stats import bernoulli

import ope
from ope.cli import main
from ope.workflows.planning.explore import CAPS, PROPOSALS


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    path = tmp_path_factory.mktemp("explore") / "page.html"
    assert CliRunner().invoke(main, ["explore", str(path), "--draws", "1000", "--seed", "4"]).exit_code == 0
    with playwright.sync_playwright() as driver:
        page, errors, requests = driver.chromium.launch(executable_path=chromium).new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
    assert (errors, requests) == ([], [path.as_uri()])


@pytest.mark.parametrize(
    ("q", "cap", "variance"), [(0, None, "undefined"), (0.01, None, "99"), (0.01, 2, "99"), (0.5, None, "1")]
)
def test_the_sliders_show_the_librarys_numbers(page, q, cap, variance):
    page.fill("#q", str(PROPOSALS.index(q)))
    page.fill("#cap", str(CAPS.index(cap)))
    sample = ope.sampling.draw(bernoulli(0.1), bernoulli(q), 1000, rng=4)
    found = sample.estimate(lambda x: 10 * x, clip=cap, value_range=(0, 10))
    assert float(page.inner_text("#estimate")) == pytest.approx(found.value, rel=1e-3)
    assert [page.inner_text(f"#{id}") for id in ("verdict", "bias", "variance")] == [
        found.verdict,
        found.bias,
        variance,
    ]
    assert page.locator("#findings li").all_inner_texts() == list(map(str, found.findings))
    assert page.locator("#weights rect").count() == len(set(sample.points))
    assert f"{1000 - sample.points.sum():,} common" in page.text_content("#weights")


def test_a_log_given_by_mistake_is_not_overwritten(tmp_path):
    (path := tmp_path / "logs.csv").write_text("kept")
    assert CliRunner().invoke(main, ["explore", str(path)]).exit_code == 2
    assert path.read_text() == "kept"
