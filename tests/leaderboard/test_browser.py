"""The committed page in a real browser. It needs Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "benchmarks/leaderboard/leaderboard.html"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser(unavailable):
    if not (path := shutil.which("chromium")):
        unavailable("Chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    page = browser.new_page()
    page.goto(PAGE.as_uri())
    yield page
    page.close()


def shown(page):
    return set(page.locator("article tbody tr:visible th").all_inner_texts())


def test_the_method_filter_is_exact_holds_after_back_and_resets(page):
    page.select_option("[name=method]", label="er: entropy regularization")
    assert shown(page) == {"er"}
    page.goto("about:blank")
    page.go_back()
    page.wait_for_timeout(200)
    assert (page.input_value("[name=method]"), shown(page)) == ("er", {"er"})
    page.click("[type=reset]")
    page.wait_for_timeout(200)
    assert {"er", "reread"} < shown(page)


def test_plots_follow_the_filters_and_the_contents_lead_to_them(page):
    page.select_option("[name=training]", "Trained on 1,500 questions, 90% of them answered in sentence 1")
    assert page.locator("section figure:visible h3").all_inner_texts() == ["How much skew does harm"]
    page.click("nav >> text=Sweep of")
    assert page.locator(":target").is_visible()


def test_a_phone_in_the_dark_shows_the_papers_later_f1_and_a_key_skips_to_the_tables(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    paper = page.locator("article", has_text="The paper's BERT-base").first
    assert paper.locator("thead th:visible").all_inner_texts() == ["Method", "All F1", "First F1", "Later F1"]
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 31)"
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "results"
