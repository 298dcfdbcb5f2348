"""Every bundled plugin is described: in its class, in its card and in the list of plugins."""

import re
from pathlib import Path

import pytest

import debiasqa_plugins
from debiasqa._plugins.registry import load
from tests.plugins.bundled import BUNDLED

FOLDER = Path(debiasqa_plugins.__file__).parent


def test_every_method_in_the_package_has_an_entry_point():
    folders = {path.parent.name for path in FOLDER.glob("*/__init__.py")}
    assert folders - {"suites"} == set(BUNDLED)


@pytest.mark.parametrize("name", BUNDLED)
def test_the_card_has_the_plugins_options_and_forms(name):
    card = (FOLDER / name / "README.md").read_text(encoding="utf-8")
    loaded = load(name)
    assert card.startswith(f"# `{name}`: {loaded.plugin.title}")
    assert set(re.findall(rf"^\| `{name}\.(\w+)` \|", card, re.MULTILINE)) == set(loaded.options)
    assert [form for form in loaded.plugin.forms if f"`{name}.form={form}`" not in card] == []
    assert {"Options", "When it helps", "Credit"} <= set(re.findall(r"^## (.+)", card, re.MULTILINE))


def test_the_manual_links_to_every_card():
    page = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text(encoding="utf-8")
    assert set(re.findall(r"debiasqa_plugins/(\w+)/README\.md\)", page)) == set(BUNDLED)
