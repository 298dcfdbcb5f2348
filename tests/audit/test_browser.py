"""The report in a real browser. It needs Chromium."""

import pytest

import debiasqa
from tests.audit.forms import by_line_number, forms
from tests.helpers import lists, seeing
from tests.leaderboard.test_browser import PATIENCE_MS, browser  # noqa: F401

pytestmark = pytest.mark.slow

OVERFLOWING = """[...document.querySelectorAll("table, th, td, img")]
    .filter((one) => one.getBoundingClientRect().right > 375 - 15 || one.scrollWidth > one.clientWidth + 1)
    .map((one) => one.outerHTML.slice(0, 80))"""


@pytest.fixture
def on_a_phone(browser, tmp_path):  # noqa: F811
    page = browser.new_page(viewport={"width": 375, "height": 700})
    page.set_default_timeout(PATIENCE_MS)

    def audited(rows, model):
        debiasqa.audit(rows, model=model, report=tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.evaluate(OVERFLOWING) == []
        return page

    yield audited
    page.close()


def test_the_tables_by_question_fit_and_draw_their_figures(on_a_phone):
    rows = [row | {"question": f"<b>{'W' * 90} {row['question']}"} for row in forms(20)]
    page = on_a_phone([*rows, rows[0] | {"id": "x" * 90, "answer": "absent"}], by_line_number)
    places, falls = (table.locator("tr").nth(1) for table in page.locator("table.questions").all())
    assert places.locator("bdi").inner_text().startswith("<b>WWW")
    assert max(bar.bounding_box()["height"] for bar in places.locator("i").all()) > 15
    written, moved = (bar.evaluate("(one) => one.offsetWidth") for bar in falls.locator("i").all())
    assert moved == 0 < written


def test_the_tables_of_order_fit(on_a_phone):
    assert on_a_phone(lists(12), seeing(1)).locator("table").count() == 3
