"""Answers in the form of transformers' pipeline, and for a foreign checkpoint by its rules too."""

from __future__ import annotations

from typing import Any

import numpy as np

from debiasqa._api.pipeline_inputs import Options
from debiasqa._readers.reader import Answer
from debiasqa._windows.decoding import pair_up, ranked, span_scores
from debiasqa._windows.logits import Reading
from debiasqa._windows.windows import Windows
from debiasqa._windows.words import whole_words

Found = dict[str, Any]
"""One answer of the pipeline: its score, start, end and answer."""


def as_found(answer: Answer, top_k: int) -> list[Found]:
    """List a reader's answer and its next best spans. "No answer" comes first if the model abstains."""
    best = list(answer.n_best) if answer.text else [answer, *answer.n_best]
    found: list[Found] = [
        {"score": one.score, "start": one.start or 0, "end": one.end or 0, "answer": one.text}
        for one in best[:top_k]
    ]
    if answer.confidence is not None:
        found[0]["confidence"] = answer.confidence
    if len(found) < min(2, top_k):
        found.append(_no_answer(0.0))
    return found


def decode(windows: Windows, reading: Reading, options: Options, max_answer: int) -> list[Found]:
    """Find the best spans by the rules of transformers' pipeline.

    A span's score is the product of two softmaxes within its window, over the passage and "no answer".
    Each window offers its best spans. Those with the same text, in any letter case, add up their scores and
    take the offsets of the first.
    """
    tokens = span_scores(windows, reading, 1)
    passage = whole_words(tokens) if options.align_to_words else tokens
    # Several spans may widen to the same words, so transformers takes more of them.
    offered = 2 * options.top_k + 10 if options.align_to_words else options.top_k
    by_text: dict[str, Found] = {}
    null_score = 1.0
    for row, [logits] in zip(reading.rows, reading.logits, strict=True):
        if (logits.max(-1) == -np.inf).any():  # A plugin has ruled the window out.
            continue
        log_probs = logits - logits.max(-1, keepdims=True)
        log_probs -= np.log(np.exp(log_probs).sum(-1, keepdims=True))
        null_score = min(null_score, float(np.exp(log_probs[:, 0].sum())))
        head = windows.rows["head_length"][row]
        length = windows.rows["passage_length"][row]
        # The place of the window's first passage token in the whole passage.
        shift = windows.rows["passage"][row] - windows.rows["passage"][reading.rows.start]
        scores = pair_up(log_probs[:, head : head + length], max(1, min(max_answer, length)))
        for first, last in zip(*ranked(scores, offered), strict=True):
            # As in transformers, a word is widened no further than the window.
            start = int(max(passage.starts[shift + first], tokens.starts[shift]))
            end = int(min(passage.ends[shift + last], tokens.ends[shift + length - 1]))
            text = passage.example.context[start:end]
            answer = by_text.setdefault(
                text.lower(), {"score": 0.0, "start": start, "end": end, "answer": text}
            )
            answer["score"] += float(np.exp(scores[first, last - first]))
    answers = list(by_text.values())
    if options.handle_impossible_answer:
        answers.append(_no_answer(null_score))
    elif len(answers) < min(2, options.top_k):
        # A passage of one word still gives a list where several answers are asked for.
        answers.append(_no_answer(0.0))
    return sorted(answers, key=lambda answer: -answer["score"])[: options.top_k]


def _no_answer(score: float) -> Found:
    return {"score": score, "start": 0, "end": 0, "answer": ""}
