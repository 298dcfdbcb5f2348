"""Reading a cell's questions under its suite's draw, and recording them so that other copies can be used."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

from debiasqa._bench.plan import Cell
from debiasqa._data import by_text
from debiasqa._data.example import Example
from debiasqa._runner.inputs import Selection, read, read_train
from debiasqa._runner.task import Evaluated
from debiasqa._shortcuts.registry import ranked
from debiasqa._store.seen import Seen
from debiasqa._store.stored import rows_checksum
from debiasqa._util.errors import DebiasQAError

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class TrainingSource:
    """A suite's training source."""

    whole: list[Example]
    pool: Selection
    """The questions that subsets are drawn from."""

    def seen(self) -> Seen:
        """Return what no cell is scored on. Subsets differ, so this gives all of them one test set."""
        return Seen().plus(self.whole)

    def text_sha256(self, cell: Cell) -> str | None:
        """Return the hash under which the cell shares a board with those from other copies of the source."""
        if cell.draw == "text":
            return self.pool.source_sha256
        if cell.settings.max_train:  # The ids chose the sample, so another copy gives other questions.
            return None
        return by_text.training_hash(self.whole, cell.draw)


@dataclass(frozen=True)
class EvalSet:
    """One of a suite's evaluation sets."""

    selection: Selection
    source_ids: Mapping[str, str]
    """Each question's id in the source, by the id that the draw gave it."""

    def without(self, seen: Seen) -> EvalSet:
        """Leave out the questions that were seen, unless no other is left."""
        return replace(self, selection=self.selection.without(seen))


def read_source(cell: Cell) -> TrainingSource:
    """Read a cell's training source."""
    source = read_train(cell.settings)
    if cell.draw == "ids":
        return TrainingSource(source.examples, source)

    kept = by_text.to_train(source.examples)
    if not kept:
        raise DebiasQAError(
            f"No question of {source.name} has an answer that occurs only once in its passage, so none can "
            'be drawn by text. Remove draw = "text" from the suite.'
        )
    if len(kept) < len(source.examples):
        _log.warning(
            "%s of the %s questions of %s are not trained on, as the text does not say where the answer is.",
            f"{len(source.examples) - len(kept):,}",
            f"{len(source.examples):,}",
            source.name,
        )
    sha256 = by_text.training_hash(source.examples, cell.draw)
    pool = replace(source, examples=ranked(kept, cell.settings.shortcut), source_sha256=sha256)
    return TrainingSource(source.examples, pool)


def read_eval(cell: Cell) -> EvalSet:
    """Read a cell's evaluation set, under the name that the suite gives it."""
    selection = replace(read(cell.settings.eval[0], cell.settings), name=cell.data)
    if cell.draw == "text":
        examples, source_ids = by_text.to_score(selection.examples)
        selection = replace(selection, examples=ranked(examples, cell.settings.shortcut))
    else:
        source_ids = {example.id: example.id for example in selection.examples}
    return EvalSet(selection.sampled(cell.settings.max_eval), source_ids)


def as_stored(cell: Cell, evaluated: Evaluated, source: TrainingSource, scored: EvalSet) -> Evaluated:
    """Return a cell's result and answers as they are stored: with the source's ids, and the text's hashes."""
    spans = evaluated.spans[cell.data]
    by_id = {example.id: example for example in scored.selection.examples}
    examples = [by_id[id_] for id_ in spans.ids]
    names = {
        "ids": [scored.source_ids[id_] for id_ in spans.ids],
        "failed": [scored.source_ids[id_] for id_ in spans.failed],
        "text_ids": spans.ids if cell.draw == "text" else by_text.text_ids(examples),
    }

    result = cell.published(evaluated.result, ambiguous=len(source.whole) - len(source.pool.examples))
    record = result.data[f"eval/{cell.data}"]
    record.text_sha256 = by_text.scored_hash(examples)
    if "train" in result.data:
        result.data["train"].source_text_sha256 = source.text_sha256(cell)

    rows = {}
    if cell.is_chat:  # Its answers need not be spans, so its rows are kept too.
        rows[cell.data] = [row | {"id": scored.source_ids[row["id"]]} for row in evaluated.rows[cell.data]]
        record.rows_sha256 = rows_checksum(rows[cell.data])
    return Evaluated(result, {cell.data: spans.model_copy(update=names)}, rows)
