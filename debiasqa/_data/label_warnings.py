"""What is readable in labelled data, and may still mislead."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from debiasqa._data.align import cuts_a_word
from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._data.sentences import weakness
from debiasqa._util.errors import clipped, some

_LONG_SENTENCE = 300
"""The characters past which a passage is unlikely to be one sentence."""


def label_warnings(examples: Sequence[Example], language: str, own_sentences: bool) -> Iterator[str]:
    if examples and not any(example.answers for example in examples):
        yield "every question has an empty list of answers, so all count as unanswerable."
    if not has_documents(examples):
        yield from _about_positions(examples, language, own_sentences)


def _about_positions(examples: Sequence[Example], language: str, own_sentences: bool) -> Iterator[str]:
    total = len(examples)
    if unplaced := [example.id for example in examples if example.answers and not example.spans]:
        yield (
            f"for {len(unplaced):,} of {total:,} questions, such as {clipped(unplaced[0])}, no offset "
            "says which words of the passage are the answer. They count for EM and F1, but not for training "
            "or for scores by position. Give their answer_start to use them fully."
        )
    if cut := [e.id for e in examples if e.spans and cuts_a_word(e.spans[0], e.context)]:
        yield f"{len(cut):,} of {total:,} answers start or end inside a word, and are kept so: {some(cut)}."
    if sum(len(e.context) > _LONG_SENTENCE * len(e.sentence_starts) for e in examples) > total / 2:
        yield (
            "most passages have few or no sentence marks, as is usual in Thai, so too many answers "
            "seem to lie in sentence 1. Check `language`, or give each row its sentence_starts."
        )
    if not own_sentences and (fault := weakness(language)):
        yield (
            f"sentence ends in the language '{language}' are unreliable, because the splitter {fault}. "
            "Positions are then rough. For exact ones, give each row its sentence_starts."
        )
