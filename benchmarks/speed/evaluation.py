"""Evaluating with cfeqa beside the authors' two passes, and what a sweep costs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from benchmarks.speed.setting import Setting
from benchmarks.speed.timing import Row, alternate
from debiasqa._data.sampling import sample
from debiasqa._evaluation.metrics import _score, score_examples
from debiasqa._inference.answers import collect_answers
from debiasqa._inference.decoding import best_spans
from debiasqa._inference.sweep import Variant, plan_sweep
from debiasqa._modeling.batching import collate
from debiasqa._runs.assessment import assess
from debiasqa._runs.inputs import Inputs, Selection


def against_two_passes(setting: Setting, questions: int, rounds: int) -> list[Row]:
    examples = sample(setting.examples, questions)
    system = setting.system("cfeqa")
    windows = system.windows(examples)
    system.calibrate(system.stack.members[0], windows)
    inputs = Inputs([Selection("sample", "", examples, {}, {})])
    variants = plan_sweep("cfeqa.alpha=0.9:3.0:0.1", system.stack)

    def ours(sweep: list[Variant]) -> None:
        _score.cache_clear()  # No round may reuse the last one's scoring.
        assess([(system, sweep)], inputs, setting.settings)

    # The peer gets its windows ready made, and our decoder, which is quicker than the stock one.
    features = setting.features(windows, labelled=False)
    can_bound = collate(windows, np.arange(len(windows))).can_bound
    trainer = setting.trainer(features, padded=True)

    def one_pass() -> torch.Tensor:
        predicted = trainer.predict(features).predictions  # type: ignore[arg-type]
        return torch.from_numpy(np.stack(list(predicted), axis=1))[..., : can_bound.shape[1]]

    def two_passes() -> None:
        logits = one_pass() - 2 * one_pass().mean(0)
        answers = collect_answers(windows, best_spans(logits, can_bound, system.shape.max_answer, 1), 1)
        score_examples(examples, {answer.id: answer.text for answer in answers})

    if setting.runtime.is_cuda:
        one_pass()
    rivals: dict[str, Callable[[], object]] = {
        "two passes": two_passes,
        "ours": partial(ours, []),
        "sweep": partial(ours, variants),
    }
    seconds = alternate(rivals, rounds, setting.runtime)
    return [
        Row(
            "Evaluating with cfeqa",
            "Two padded passes",
            seconds["ours"],
            seconds["two passes"],
            True,
            4,
        ),
        Row(
            f"A sweep of {len(variants)} values of α",
            "One evaluation",
            seconds["sweep"],
            seconds["ours"],
            False,
            1.3,
        ),
    ]
