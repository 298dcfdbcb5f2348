"""The question-answering pipeline that transformers had up to version 4.57."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from debiasqa._api import input_checks
from debiasqa._api.keywords import Plugins
from debiasqa._data.example import Example
from debiasqa._errors import BadInput, choices
from debiasqa._readers.open import open_model
from debiasqa._readers.span.decoding import pair_up, ranked, span_scores
from debiasqa._readers.span.logits import Reading
from debiasqa._readers.span.reader import SpanReader
from debiasqa._readers.span.windows import Windower, Windows, WindowShape
from debiasqa._readers.span.words import whole_words
from debiasqa._store.settings import Settings
from debiasqa._validation import public

_TASK = "question-answering"
_DEFAULT_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
_PRECISIONS = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
_WITHOUT_EFFECT = ("framework", "use_fast", "num_workers", "padding", "trust_remote_code")
_LOOK_AHEAD = 64
"""The questions taken from a generator at once, unless `batch_size` is given."""

Found = dict[str, Any]


@dataclass(frozen=True)
class _Options:
    top_k: int = 1
    doc_stride: int | None = None
    max_answer_len: int = 15
    max_seq_len: int | None = None
    max_question_len: int = 64
    handle_impossible_answer: bool = False
    align_to_words: bool = True
    batch_size: int | None = None

    def updated(self, given: Mapping[str, Any]) -> _Options:
        known = {field.name: field.type for field in fields(self)}
        changes: dict[str, Any] = {}
        for spelling, value in given.items():
            name = "top_k" if spelling == "topk" else spelling
            if name not in (*known, *_WITHOUT_EFFECT):
                raise BadInput(f"The pipeline has no option '{name}'. {choices(name, known)}")
            if name in known and value is not None:
                lowest = int(name != "doc_stride")
                changes[name] = (
                    input_checks.truth(name, value)
                    if known[name] == "bool"
                    else input_checks.whole_number(name, value, lowest, 2**31)
                )
        return replace(self, **changes)


@public
def pipeline(
    task: str | None = None,
    model: Any = None,
    *,
    tokenizer: Any = None,
    revision: str | None = None,
    device: Any = None,
    plugins: Plugins | None = None,
    options: Mapping[str, Any] | None = None,
    **defaults: Any,
) -> QuestionAnsweringPipeline:
    """Stands in for `transformers.pipeline("question-answering", ...)`.

    `model` is a Hub name, a folder, a run folder, an export, or a loaded model with `tokenizer`. `plugins`
    and `options` choose among a run's inference plugins. `defaults` are options for every call.
    """
    if task not in (None, _TASK):
        raise BadInput(f"This pipeline does '{_TASK}' only. For '{task}', use transformers.pipeline.")
    model = _DEFAULT_MODEL if model is None else model
    if revision and isinstance(model, str) and not os.path.isdir(model):  # noqa: PTH112
        model = f"{model}@{revision}"
    device = defaults.pop("device_map", device)
    if isinstance(device, int):
        device = "cpu" if device < 0 else f"cuda:{device}"
    dtype = str(defaults.pop("dtype", None) or defaults.pop("torch_dtype", None) or "auto").removeprefix(
        "torch."
    )
    given = {"device": device and str(device), "plugins": plugins, "options": options}
    call_defaults = _Options().updated(defaults)
    opened = open_model(model, tokenizer)
    settings = opened.settings(
        Settings, given | ({} if dtype == "auto" else {"precision": _PRECISIONS.get(dtype, dtype)})
    )
    # As there, a GPU computes in float32 unless asked otherwise.
    if settings.precision == "auto":
        settings = settings.model_copy(update={"precision": "fp32"})
    if not isinstance(reader := opened.load(settings).reader, SpanReader):
        raise BadInput("The pipeline needs an extractive model. For a function, use debiasqa.Answerer.")
    return QuestionAnsweringPipeline(reader, settings.language, call_defaults)


class QuestionAnsweringPipeline:
    """What `pipeline` returns. Threads can share it."""

    def __init__(self, reader: SpanReader, language: str, defaults: _Options) -> None:
        self._network, self._stacks = reader.network, reader.stacks
        self._language, self._defaults = language, defaults

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        """For one question its answer, for a list a list, and for a generator a generator.

        An answer is a dict of score, start, end and answer, or a list of those where `top_k` gives several.
        """
        items = _items(
            inputs,
            {key: keywords.pop(key) for key in ("question", "context", "X", "data") if key in keywords},
        )
        options = self._defaults.updated(keywords)
        windower = self._windower(options)
        numbered = (_fields(number, item) for number, item in enumerate(items))
        if isinstance(items, Iterator):
            chunks = input_checks.chunks(numbered, options.batch_size or _LOOK_AHEAD)
            examples = (input_checks.examples(chunk, self._language) for chunk in chunks)
            return (answer for some in examples for answer in self._answers(some, windower, options))
        answers = list(self._answers(input_checks.examples(numbered, self._language), windower, options))
        return answers[0] if len(answers) == 1 else answers

    def _windower(self, options: _Options) -> Windower:
        tokens, most = self._network.windower.tokens, self._network.max_positions
        length = input_checks.whole_number(
            "max_seq_len", options.max_seq_len or min(384, most), tokens.special_count + 2, most
        )
        overlap = min(128, length // 2) if options.doc_stride is None else options.doc_stride
        if overlap >= length:
            raise BadInput(
                f"doc_stride ({overlap}) is an overlap, so it must be less than max_seq_len ({length})."
            )
        question = min(options.max_question_len, length - tokens.special_count - 1)
        return Windower(tokens, WindowShape(length, length, question, options.max_answer_len), overlap)

    def _answers(
        self, examples: Sequence[Example], windower: Windower, options: _Options
    ) -> Iterator[Found | list[Found]]:
        network, windows = self._network, windower.cut(examples, cache=False)
        if options.batch_size:
            network = replace(
                network, batch_limit=min(options.batch_size, network.batch_limit or options.batch_size)
            )
        for reading in network.read(windows, self._stacks):
            answers = _decode(windows, reading, options)
            yield answers[0] if len(answers) == 1 else answers


def _items(inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Iterable[Any]:
    """An iterator if the answers are to come one by one, and otherwise a list."""
    if len(inputs) == 2 and not keywords and not isinstance(inputs[0], Mapping):
        inputs, keywords = (), dict(zip(("question", "context"), inputs, strict=True))
    if not inputs and keywords.keys() == {"question", "context"}:
        asked, contexts = (_listed(keywords[key]) for key in ("question", "context"))
        if isinstance(keywords["context"], str):
            contexts *= len(asked)
        if len(asked) != len(contexts):
            raise BadInput(
                f"There are {len(asked)} questions and {len(contexts)} contexts. Give one, or one for each."
            )
        return [
            {"question": question, "context": context}
            for question, context in zip(asked, contexts, strict=True)
        ]
    if keywords.keys() in ({"X"}, {"data"}) and not inputs:
        inputs, keywords = list(keywords.values()), {}
    if keywords or not inputs:
        raise BadInput("Pass question= and context=, or dicts with those two keys.")
    given = inputs[0] if len(inputs) == 1 else inputs
    torch = sys.modules.get("torch")
    if torch and isinstance(given, torch.utils.data.Dataset):
        return iter(given) if isinstance(given, Iterable) else (given[i] for i in range(len(given)))
    return given if isinstance(given, Iterator) else _listed(given)


def _listed(value: Any) -> list[Any]:
    return (
        list(value)
        if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        else [value]
    )


def _fields(number: int, item: Any) -> tuple[int, object, object]:
    if hasattr(item, "question_text"):  # transformers' SquadExample.
        return number, item.question_text, item.context_text
    if not (isinstance(item, Mapping) and "question" in item and "context" in item):
        raise BadInput(f"Item {number} is not a dict with a question and a context.")
    return number, item["question"], item["context"]


def _decode(windows: Windows, reading: Reading, options: _Options) -> list[Found]:
    """A span's score is the product of two softmaxes within its window, over the passage and "no answer".

    Each window offers its best spans. Those with the same text, in any letter case, add up their scores and
    take the offsets of the first.
    """
    tokens = span_scores(windows, reading, 1)
    passage = whole_words(tokens) if options.align_to_words else tokens
    offered = 2 * options.top_k + 10 if options.align_to_words else options.top_k
    by_text: dict[str, Found] = {}
    null = 1.0
    for row, [logits] in zip(reading.rows, reading.logits, strict=True):
        if (logits.max(-1) == -np.inf).any():  # A plugin has ruled the window out.
            continue
        logs = logits - logits.max(-1, keepdims=True)
        logs -= np.log(np.exp(logs).sum(-1, keepdims=True))
        null = min(null, float(np.exp(logs[:, 0].sum())))
        head, length = windows.rows["head_length"][row], windows.rows["passage_length"][row]
        shift = windows.rows["passage"][row] - windows.rows["passage"][reading.rows.start]
        scores = pair_up(logs[:, head : head + length], max(1, min(options.max_answer_len, length)))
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
    # A passage of one word still gives a list where several answers are asked for.
    if options.handle_impossible_answer or len(answers) < min(2, options.top_k):
        answers.append({"score": null * options.handle_impossible_answer, "start": 0, "end": 0, "answer": ""})
    return sorted(answers, key=lambda answer: -answer["score"])[: options.top_k]
