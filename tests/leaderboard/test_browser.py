"""The committed page in a real browser. It needs Chromium."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "benchmarks/leaderboard/leaderboard.html"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE_MS = 300_000
"""The longest wait for a condition. It only ends a test that fails, so it allows for a very busy machine."""

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser(unavailable):
    if not (path := shutil.which("chromium")):
        unavailable("Chromium is not installed")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=QUIET, timeout=PATIENCE_MS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    page = browser.new_page()
    page.set_default_timeout(PATIENCE_MS)
    page.goto(PAGE.as_uri())
    yield page
    page.close()


def expect_only_er(page):
    names = page.locator("article tbody tr:visible th")
    expect(names.filter(has_not_text=re.compile("^er$"))).to_have_count(0)
    expect(names.first).to_have_text("er")


def test_the_method_filter_is_exact_holds_after_back_and_resets(page):
    page.select_option("[name=method]", label="er: entropy regularization")
    expect_only_er(page)
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("[name=method]")).to_have_value("er")
    expect_only_er(page)
    page.click("[type=reset]")
    expect(page.locator("article tbody tr[hidden]")).to_have_count(0)
    expect(page.locator("article tr[data-method=reread]").first).to_be_visible()


def test_plots_follow_the_filters_and_the_contents_lead_to_them(page):
    page.select_option("[name=training]", "Trained on 1,500 questions, 90% of them answered in sentence 1")
    expect(page.locator("section figure:visible h3")).to_have_text(["How much skew does harm"])
    page.click("nav >> text=Sweep of")
    expect(page.locator(":target")).to_be_visible()


def test_a_heading_sorts_its_table_one_way_and_then_the_other_until_reset(page):
    table = page.locator("article table", has_text="Gap closed").first
    as_written = table.locator("tbody th").all_inner_texts()
    heading = table.locator("thead th", has_text="All F1")
    for direction in ("descending", "ascending"):
        heading.click()
        expect(heading).to_have_attribute("aria-sort", direction)
        f1 = [float(text.split()[0]) for text in table.locator("tbody td:nth-child(2)").all_inner_texts()]
        assert len(set(f1)) > 1
        assert f1 == sorted(f1, reverse=direction == "descending")
    assert table.locator("tbody th").all_inner_texts() != as_written
    page.click("[type=reset]")
    assert table.locator("tbody th").all_inner_texts() == as_written
    assert page.locator("[aria-sort]").count() == 0


def test_the_filter_for_the_papers_form_finds_the_papers_rows_beside_ours(page):
    page.select_option("[name=method]", "lm,cfeqa (paper's form)")
    titles = page.locator("article:visible h3").all_inner_texts()
    assert {title.startswith("The paper's BERT-base") for title in titles} == {True, False}


def test_the_page_opens_by_saying_that_it_is_squad(page):
    assert "F1 on SQuAD 1.1 dev" in page.locator("header").inner_text()
    assert "The results do not say" not in page.locator("body").inner_text()


def test_on_a_phone_each_table_that_hides_columns_says_so_and_can_show_them(page):
    assert page.locator("article label:visible").count() == 0
    page.set_viewport_size({"width": 375, "height": 700})
    hidden_and_said = page.locator("article").evaluate_all(
        """(articles) => articles.map((article) => [
            [...article.querySelectorAll("thead th")].filter((cell) => !cell.offsetWidth).length,
            Number(article.innerText.match(/(\\d+) hidden/)?.[1] ?? 0),
        ])"""
    )
    assert all(hidden == said for hidden, said in hidden_and_said)
    assert {hidden > 0 for hidden, _ in hidden_and_said} == {True, False}
    cut_off = page.locator(".scroll").evaluate_all(
        "all => all.filter((e) => e.scrollWidth > e.clientWidth).length"
    )
    assert cut_off == 0

    last = page.locator("article", has_text="Show all columns").last
    last.locator("label").click()
    assert last.locator("thead th:visible").count() == last.locator("thead th").count()
    assert "hidden" not in last.inner_text()


def test_a_phone_in_the_dark_shows_the_papers_later_f1_and_a_key_skips_to_the_tables(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    paper = page.locator("article", has_text="The paper's BERT-base").first
    expect(paper.locator("thead th:visible")).to_have_text(["Method", "All F1", "First F1", "Later F1"])
    is_dark = r"getComputedStyle(document.body).backgroundColor.match(/\d+/g).every((part) => part < 64)"
    assert page.evaluate(is_dark)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to the tables")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#results")).to_be_focused()
