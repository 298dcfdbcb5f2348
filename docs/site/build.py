"""Build the manual in build/site, from the docs, the plugins' cards, the leaderboard and the source.

Each page keeps its path in the repository, so the same links work there and on the site.
A broken link, or any other warning, fails the build.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import yaml

import debiasqa
from debiasqa._api.signatures import settings_of

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CARDS = "plugins/debiasqa_plugins/*/README.md"
PUBLISHED = (
    "*.md",
    "CITATION.cff",
    "docs/**/*.md",
    "docs/*.svg",
    "benchmarks/leaderboard/leaderboard.*",
    "benchmarks/leaderboard/plots/*.svg",
    CARDS,
)
RETURNED = ("debiasqa._api.pipeline.QuestionAnsweringPipeline", "debiasqa._api.wrap.Wrapped")


def main() -> int:
    pages = BUILD / "pages"
    shutil.rmtree(pages, ignore_errors=True)
    for pattern in PUBLISHED:
        for path in _matching(pattern):
            (pages / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / path, pages / path)
    (pages / "api.md").write_text(_api_page(), encoding="utf-8")
    config = BUILD / "mkdocs.yml"
    config.write_text(_config(), encoding="utf-8")
    return subprocess.call([sys.executable, "-m", "zensical", "build", "--strict", "--clean", "-f", config])


def _matching(pattern: str) -> list[str]:
    return sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern))


def _config() -> str:
    """Return config.yml, with each plugin's card in the navigation."""
    config = yaml.safe_load(Path(__file__).with_name("config.yml").read_bytes())
    [section] = [entry["Plugins"] for entry in config["nav"] if "Plugins" in entry]
    for card in _matching(CARDS):
        section.append({Path(card).parent.name: card})
    return yaml.safe_dump(config)


def _api_page() -> str:
    """Return a page that shows the docstring of every public name."""
    blocks = ["# Python API", "## Functions"]
    blocks += [_entry(name) for name in debiasqa.__all__ if name.islower()]
    blocks.append("## Classes")
    blocks += [_entry(name) for name in debiasqa.__all__ if not name.islower()]
    blocks += ["## What `pipeline` and `wrap` return", *(f"::: {path}" for path in RETURNED)]
    blocks += ["## Hooks and tests for plugins", "::: debiasqa.hookspecs", "::: debiasqa.testing"]
    return "\n\n".join(blocks)


def _entry(name: str) -> str:
    """Return the Markdown that shows one public name, with the settings behind its `**settings`."""
    lines = [f"::: debiasqa.{name}", ""]
    settings = settings_of(getattr(debiasqa, name))
    if settings:
        lines += [f"**Settings of `{name}`:**", ""]
    for setting in settings:
        lines.append(f"- `{setting.name}={setting.default!r}`: {setting.description}")
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
