"""Which way the audited passages were cut into sentences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from debiasqa._data.corpus import Corpus
from debiasqa._data.documents import has_documents

_WORDS = {"sentences": "into sentences", "lines": "into lines", "given": "at their own sentence_starts"}


def count_splits(corpus: Corpus) -> dict[str, int]:
    """Count the passages that are cut into "sentences", into "lines" or as "given", the commonest first."""
    if has_documents(corpus.examples):
        return {}
    counts = Counter(
        sentences=corpus.passages - corpus.passages_by_line,
        lines=corpus.passages_by_line,
        given=len({example.context for example in corpus.examples}) - corpus.passages,
    )
    return {way: count for way, count in counts.most_common() if count > 0}


def describe_splits(counts: Mapping[str, int]) -> str:
    """Say how the passages were cut, and how to change that."""
    if len(counts) == 1:
        ways = _WORDS[next(iter(counts))]
    else:
        ways = ", ".join(f"{_WORDS[way]} ({count:,})" for way, count in counts.items())
    line = f"Passages are split {ways}."
    if "lines" in counts:
        line += " A line counts as a sentence, with any bare value below it."
    return line if list(counts) == ["given"] else f"{line} --split sets another way."
