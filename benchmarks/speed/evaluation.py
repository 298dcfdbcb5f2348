"""Evaluating with cfeqa beside the authors' two passes, and what a sweep costs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.speed.setting import Setting
from benchmarks.speed.timing import Row, alternate
from debiasqa._data.sampling import sample
from debiasqa._evaluation.metrics import _score, score_examples
from debiasqa._model.sweep import Variant, plan_sweep
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.answers import best_answer
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.model import PostprocessedReader
from debiasqa._readers.reader import Request
from debiasqa._runner.evaluate import assess
from debiasqa._runner.inputs import Inputs, Selection
from debiasqa._runner.task import ModelVariants
from debiasqa._windows.batching import Array
from debiasqa._windows.decoding import span_scores
from debiasqa._windows.logits import Reading


def against_two_passes(setting: Setting, questions: int, rounds: int) -> list[Row]:
    """Time our evaluation against two passes of the Trainer, and a sweep against one evaluation."""
    examples = sample(setting.examples, questions)
    network, stack = setting.network("cfeqa")
    windows = network.windower.cut(examples)
    network.calibrate(stack, stack.members[0], windows)
    inputs = Inputs([Selection("sample", "", examples, {}, {})])
    variants = plan_sweep("cfeqa.alpha=0.9:3.0:0.1", stack)

    def under(plugins: PluginStack) -> PostprocessedReader:
        return PostprocessedReader(ExtractiveReader(network, [plugins], cache=True))

    def ours(sweep: list[Variant]) -> None:
        _score.cache_clear()  # No round may reuse the last one's scoring.
        swept = [(variant.option, variant.value, under(variant.within(stack, network))) for variant in sweep]
        assess([ModelVariants(under(stack), swept, under(PluginStack()))], inputs, setting.settings)

    # The peer gets its windows ready made, and our decoder, which is quicker than the stock one.
    features = setting.features(windows, labelled=False)
    trainer = setting.trainer(features, padded=True)

    def one_pass() -> Array:
        return np.stack(list(trainer.predict(features).predictions), axis=1)  # type: ignore[arg-type]

    def two_passes() -> None:
        logits = one_pass() - 2 * one_pass().mean(0)
        texts = {}
        for number, rows in enumerate(windows.by_example()):
            reading = Reading(number, rows, list(logits[rows]))
            spans = span_scores(windows, reading, network.windower.shape.max_answer)
            texts[spans.example.id] = best_answer(spans, Request()).text
        score_examples(examples, texts)

    if setting.runtime.is_cuda:
        one_pass()  # A warm-up.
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
            ours=seconds["ours"],
            theirs=seconds["two passes"],
            speedup=True,
            target=4,
        ),
        Row(
            f"A sweep of {len(variants)} values of α",
            "One evaluation",
            ours=seconds["sweep"],
            theirs=seconds["ours"],
            speedup=False,
            target=1.3,
        ),
    ]
