"""Answering questions with a trained model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._data.sentences import sentence_starts
from debiasqa._errors import DebiasQAError, explaining_file_errors
from debiasqa._inference.answers import Answer, abstaining
from debiasqa._inference.reader import Reader
from debiasqa._runs.saved import SavedModel
from debiasqa._runs.settings import Settings
from debiasqa._training.runtime import Runtime
from debiasqa._training.seeds import seeded
from debiasqa._validation import warn_unused


class Answerer:
    """A run folder or a Hugging Face QA checkpoint, loaded once to answer many questions.

    `settings` are the model flags of `debiasqa predict`, with underscores, such as `device="cpu"`.
    A run folder brings its own inference plugins, windows, language and null threshold.
    """

    @explaining_file_errors()
    def __init__(self, model: str | os.PathLike[str], **settings: Any) -> None:
        saved = SavedModel(model)
        chosen = saved.settings(Settings, settings)
        self._stack = saved.plugins(chosen.plugins, chosen.options)
        if pending := saved.uncalibrated(self._stack):
            raise DebiasQAError(
                f"Plugin '{pending[0].name}' is not calibrated for this model with these options. "
                "Calibrate and save it first, with `debiasqa evaluate --calibrate SRC --out DIR`."
            )
        self._language = chosen.language
        runtime = Runtime.start(chosen.device, chosen.precision, compiled=chosen.compile, join=False)
        with seeded(0):
            self._reader = Reader.of(
                saved.load_weights(), chosen.window_shape, runtime, chosen.micro_batch_size
            )
            self._reader.attach(self._stack)
        saved.restore(self._stack)
        self._threshold = chosen.null_threshold
        if self._threshold is None:
            self._threshold = saved.null_threshold(self._stack)

    def answer(self, question: str, context: str, *, n_best: int = 1) -> Answer:
        """Answer one question from a passage of any length."""
        return self.answer_many([(question, context)], n_best=n_best)[0]

    def answer_many(self, pairs: Iterable[tuple[str, str]], *, n_best: int = 1) -> list[Answer]:
        """Answer (question, context) pairs in batches. The answers are in order, with the ids "0", "1"..."""
        examples = []
        starts: dict[str, tuple[int, ...]] = {}
        for number, pair in enumerate(pairs):
            if isinstance(pair, str | Mapping) or len(pair) != 2:
                raise DebiasQAError(f"Item {number} is not a (question, context) pair.")
            question, context = pair
            for name, text in (("question", question), ("context", context)):
                if not (isinstance(text, str) and text.strip()):
                    raise DebiasQAError(f"The {name} of item {number} must be some text, not {text!r:.40}.")
            if context not in starts:
                starts[context] = sentence_starts(context, self._language)
            examples.append(Example(str(number), question, context, starts[context]))
        return self._answer_examples(examples, n_best, label=None)

    def _answer_examples(
        self, examples: Sequence[Example], n_best: int = 1, label: str | None = "Answering"
    ) -> list[Answer]:
        if not 1 <= n_best <= 1000:
            raise DebiasQAError(f"--n-best must be from 1 to 1000, not {n_best}.")
        [answers] = self._reader.answer(
            self._reader.windower.cut(examples), [self._stack], n_best=n_best, label=label
        )
        return [abstaining(answer, self._threshold) for answer in answers]


@explaining_file_errors()
def predict(
    model: str | os.PathLike[str],
    *,
    question: str | None = None,
    context: str | None = None,
    input: str | os.PathLike[str] | None = None,
    n_best: int = 1,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Answer `question` from `context`, or every row of `input`. Returns what `predict --json` prints."""
    skipped = {}
    if input is None and question is not None and context is not None:
        warn_unused({"--columns": columns, "--skip-invalid": skip_invalid}, "without --input")
        answers = [Answerer(model, **settings).answer(question, context, n_best=n_best)]
    elif input is not None and question is None and context is None:
        corpus = load(
            input,
            language=SavedModel(model).settings(Settings, settings).language,
            columns=columns,
            on_invalid="skip" if skip_invalid else "stop",
            labelled=False,
        )
        skipped = {row.id: row.cause for row in corpus.invalid}
        answers = Answerer(model, **settings)._answer_examples(corpus.examples, n_best)
    else:
        raise DebiasQAError("Pass either --question and --context, or --input.")
    return {"answers": [_as_json(answer) for answer in answers], "skipped": skipped}


def _as_json(answer: Answer) -> dict[str, Any]:
    fields = asdict(answer)
    spans = [{key: span[key] for key in ("text", "start", "end", "score")} for span in fields["n_best"]]
    return fields | {"n_best": spans}
