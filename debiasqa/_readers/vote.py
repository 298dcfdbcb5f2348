"""Choosing one answer from the replies of a function or a language model to several readings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from debiasqa._data.example import Example
from debiasqa._evaluation.metrics import answer_key, score_answer
from debiasqa._readers.reader import Answer, Reply


def vote(example: Example, readings: Sequence[Example], replies: Sequence[Reply], language: str) -> Answer:
    """Choose the answer that most replies give, with its offsets in the example as it is written.

    On one passage, "no answer" wins only if no reading found one, and a tie goes to the reading as written.
    Any other tie goes to the reply most like the rest, and then to the first.
    """
    voters = [reply for reply in replies if not reply.failed] or replies
    as_written = None
    if example.documents is None:
        # A reader that is blind to most places has no answer in most readings.
        voters = [reply for reply in voters if reply.text] or voters
        by_passage = {reading.context: reply for reading, reply in zip(readings, replies, strict=True)}
        as_written = by_passage.get(example.context)
    votes = Counter(answer_key(reply.text, language) for reply in voters)

    def support(reply: Reply) -> tuple[int, bool, float]:
        likeness = sum(score_answer(reply.text, [other.text], language)[1] for other in voters)
        return votes[answer_key(reply.text, language)], reply == as_written, round(likeness, 9)

    best = max(voters, key=support)
    share = 0.0 if best.failed else votes[answer_key(best.text, language)] / len(replies)
    answer = _with_offsets(Answer(id=example.id, text=best.text, start=None, end=None, score=share), example)
    answer = replace(answer, fault=best.fault, _replies=tuple(replies))
    return replace(answer, n_best=(answer,) if answer.text else ())


def _with_offsets(answer: Answer, example: Example) -> Answer:
    """Add the first place at which the answer's text stands in the passage or the documents, if it does."""
    if not answer.text:
        return answer
    texts = [example.context] if example.documents is None else [d.text for d in example.documents]
    sources = tuple(number for number, text in enumerate(texts) if answer.text in text)
    if not sources:
        return answer
    start = texts[sources[0]].find(answer.text)
    answer = replace(answer, start=start, end=start + len(answer.text))
    if example.documents is None:
        return answer
    return replace(answer, document=sources[0], documents=sources)
