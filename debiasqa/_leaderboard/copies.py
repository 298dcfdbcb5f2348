"""Letting results on two copies of one data set share a board, although their ids and their order differ."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from debiasqa._leaderboard.entries import Entry, grouped, refuse
from debiasqa._store.spans import SetSpans


def with_text_names(entries: Sequence[Entry]) -> list[Entry]:
    """Give each result the hashes and the questions' names that come from the text alone.

    Only a suite's cells record these. Other results take them from a cell on the same copy, if there is one.
    """
    cells = {entry.data.sha256: entry for entry in entries if entry.data.text_sha256 and entry.spans.text_ids}
    train_hashes = _train_hashes(entries)
    named = []
    for entry in entries:
        entry = replace(entry, train_hash=train_hashes.get(_training_copy(entry), entry.train_hash))
        cell = cells.get(entry.data.sha256)
        if cell and cell.data.text_sha256:
            if _hashed_ids(entry) != _hashed_ids(cell):
                refuse([f"{entry.path} has other questions than {cell.path}."])
            spans = entry.spans.model_copy(update={"text_ids": cell.spans.text_ids})
            entry = replace(entry, eval_hash=cell.data.text_sha256, spans=spans)
        named.append(entry)
    return named


def in_one_order(entries: Sequence[Entry]) -> list[Entry]:
    """List the questions of a board's runs under the same names and in the same order, to pair their scores.

    Runs with other questions than most are refused.
    """
    usual = max(grouped(entries, lambda entry: tuple(entry.question_names)).values(), key=len)[0]
    names = usual.question_names
    ordered = []
    faults = []
    for entry in entries:
        is_other_copy = entry.data.sha256 != usual.data.sha256
        if entry.question_names == names or (is_other_copy and sorted(entry.question_names) == sorted(names)):
            ordered.append(replace(entry, spans=_reordered(entry, usual)))
        else:
            faults.append(f"{entry.path} has other questions than {usual.path}.")
    refuse(faults)
    return ordered


def _hashed_ids(entry: Entry) -> list[str]:
    """Return the ids that went into the hash of a result's questions. A draw by text uses no copy's own."""
    cell = entry.result.cell
    return entry.spans.text_ids if cell and cell.draw == "text" else entry.spans.ids


def _reordered(entry: Entry, usual: Entry) -> SetSpans:
    """Return an entry's spans with the ids and in the order of `usual`."""
    spans = entry.spans
    if entry.data.sha256 == usual.data.sha256 and spans.ids == usual.spans.ids:
        return spans
    number_of = {name: number for number, name in enumerate(entry.question_names)}
    numbers = [number_of[name] for name in usual.question_names]
    failed = set(spans.failed)
    return usual.spans.model_copy(
        update={
            "starts": [spans.starts[number] for number in numbers],
            "ends": [spans.ends[number] for number in numbers],
            "f1": [spans.f1[number] for number in numbers],
            "failed": [
                id_ for id_, n in zip(usual.spans.ids, numbers, strict=True) if spans.ids[n] in failed
            ],
            "generated": spans.generated,
        }
    )


def _training_copy(entry: Entry) -> tuple[str | None, bool]:
    """Return the hash of a result's copy of its training source, and whether its ids drew a sample."""
    is_sample = entry.max_train is not None or entry.share is not None
    return entry.train_hash, is_sample and not (entry.train and entry.train.source_text_sha256)


def _train_hashes(entries: Sequence[Entry]) -> dict[tuple[str | None, bool], str]:
    """Return the text hash for each `_training_copy` that may share a board with other copies.

    Samples by id from two copies are other questions. So only those of the copy with the most results count.
    """
    known: Counter[tuple[str, str]] = Counter()
    for entry in entries:
        if entry.train and entry.train.source_text_sha256:
            known[entry.train.whole_sha256, entry.train.source_text_sha256] += 1

    hashes: dict[tuple[str | None, bool], str] = {}
    for (copy_hash, text_hash), _ in known.most_common():
        if text_hash not in hashes.values():
            hashes[copy_hash, True] = text_hash
        hashes[copy_hash, False] = text_hash
    return hashes
