"""Some questions of one source, with an account of how they were read."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import cached_property

from debiasqa._data.documents import has_documents, on_gold_document, total_documents
from debiasqa._data.example import Example
from debiasqa._data.sampling import fingerprint, sample
from debiasqa._store.result import DataRecord
from debiasqa._store.seen import Seen
from debiasqa._store.settings import Settings

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class Selection:
    """Some of a source's questions."""

    name: str
    source: str
    examples: list[Example]
    repairs: dict[str, int]
    """How often each kind of repair was made in reading the source."""
    skipped: dict[str, str]
    """Why questions were left out, by id."""
    source_sha256: str | None = None
    """The hash of the questions that these were drawn from."""
    seen_left_out: int = 0
    """How many questions were left out because the model had seen them."""
    all_seen: bool = False
    """Whether the model has seen every question, so that its scores here are no test."""

    @property
    def has_unanswerable(self) -> bool:
        """Tell whether any question has no answer."""
        return any(not example.answers for example in self.examples)

    @cached_property
    def sha256(self) -> str:
        """Return the hash of the questions."""
        return fingerprint(self.examples)

    def sampled(self, size: int | None) -> Selection:
        """Return a fixed sample of at most `size` questions."""
        return replace(self, examples=sample(self.examples, size))

    def without(self, seen: Seen) -> Selection:
        """Leave out the questions that were seen, unless no other is left."""
        unseen = [example for example in self.examples if not seen.has_question(example)]
        left_out = len(self.examples) - len(unseen)
        if not unseen or left_out == 0:
            return self
        _log.warning(
            "%s of the %s questions of %s are among those for training or calibration, and are not scored.",
            f"{left_out:,}",
            f"{len(self.examples):,}",
            self.name,
        )
        return replace(
            self,
            examples=unseen,
            source_sha256=self.source_sha256 or self.sha256,
            seen_left_out=self.seen_left_out + left_out,
        )

    def on_passages(self, settings: Settings) -> list[Example]:
        """Return the questions with one passage each. One whose documents offer none is left out."""
        if not has_documents(self.examples):
            return self.examples
        singles = [on_gold_document(example, settings.language, settings.split) for example in self.examples]
        return [example for example in singles if example]

    def record(self) -> DataRecord:
        """Describe the questions for a result."""
        return DataRecord(
            source=self.source[:],  # A plain string, without any data that a source in memory carries.
            questions=len(self.examples),
            sha256=self.sha256,
            repairs=self.repairs,
            skipped=self.skipped,
            source_sha256=self.source_sha256,
            documents=total_documents(self.examples),
            seen_left_out=self.seen_left_out,
            all_seen=self.all_seen,
        )
