"""Windows a second at BERT-base's shape, beside the stock and the tuned Trainer."""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer, BertConfig, BertForQuestionAnswering

from benchmarks.gpu.graphs import use_graphs
from benchmarks.gpu.kit import SPEED_QUESTIONS
from benchmarks.speed.setting import Setting
from benchmarks.speed.step import large_products, operations
from benchmarks.speed.timing import alternate, timed
from benchmarks.speed.training import grouped_batches, train_once
from debiasqa._data.sampling import sample
from debiasqa._model.network import TorchNetwork
from debiasqa._model.pretrained import Pretrained
from debiasqa._model.runtime import Runtime
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.reader import Request
from debiasqa._runner.inputs import read
from debiasqa._store.settings import RunSettings

_SQUAD_TRAIN = 87_599
_SQUAD_DEV = 10_570
_WINDOWS = 2400
"""How many windows one timed pass on a GPU has."""
_REHEARSAL = {"num_hidden_layers": 1, "hidden_size": 48, "intermediate_size": 96}


def measure(stage: str, runtime: Runtime, kit: Path, note: Callable[[str, Any], None]) -> None:
    """Time training and reading, beside the Trainer.

    `stage` is "speed-" and a batch size, or else "graphs" or "compile", which change our side at batch 12.
    """
    size = int(stage.removeprefix("speed-")) if stage.startswith("speed-") else 12
    steps, rounds = (_WINDOWS // size, 3) if runtime.is_cuda else (2, 1)
    settings = RunSettings.layered({"batch_size": size, "epochs": 1})
    examples = sample(read(str(kit / "train.jsonl.gz"), settings).examples, SPEED_QUESTIONS)
    shape: dict[str, Any] = {} if runtime.is_cuda else _REHEARSAL
    tokenizer = AutoTokenizer.from_pretrained(kit / "model")
    ours = Pretrained(BertForQuestionAnswering(BertConfig(**shape)), tokenizer, None)
    peer = Pretrained(BertForQuestionAnswering(BertConfig(**shape)), tokenizer, None)
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(settings, runtime, ours, peer, examples, scratch)
        own = replace(setting, runtime=replace(runtime, compiled=stage == "compile"))
        network, stack = own.network("lm")
        windows = grouped_batches(setting, network, steps)
        needed = operations(setting, windows)
        if stage == "graphs":
            use_graphs(ours.model)
        features = setting.features(windows, labelled=True)
        training: dict[str, Callable[[], object]] = {
            "ours": partial(train_once, own, network, stack, windows),
            "stock": setting.trainer(features, padded=True).train,
            "tuned": setting.trainer(features, padded=False).train,
        }
        training_rate = _race(training, len(windows), rounds, setting, partial(note, "training"))

        multiply, products = large_products(runtime, needed)
        peak = products / min(timed(multiply, runtime) for _ in range(3))
        share = needed / (len(windows) / training_rate) / peak
        note("matrix products", {"peak TFLOP/s": round(peak / 1e12, 3), "our share": round(share, 3)})
        if stage != "graphs":
            reading_rate = _race_reading(setting, network, steps * size, rounds, partial(note, "reading"))
            seconds = _table_1_seconds(setting, network, training_rate, reading_rate)
            note("Table 1, estimated minutes", round(seconds / 60, 1))


def _race_reading(
    setting: Setting, network: TorchNetwork, questions: int, rounds: int, note: Callable[[Any], None]
) -> float:
    """Return our windows a second in prediction. Our time includes decoding, and the Trainer's does not."""
    windows = network.windower.cut(sample(setting.examples, questions))
    features = setting.features(windows, labelled=False)
    by_length = sorted(features, key=lambda feature: len(feature["input_ids"]))
    rivals: dict[str, Callable[[], object]] = {
        "ours": partial(ExtractiveReader(network, cache=True).answer, windows.examples, Request()),
        "stock": partial(setting.trainer(features, padded=True).predict, features),  # type: ignore[arg-type]
        "tuned": partial(setting.trainer(features, padded=False).predict, by_length),  # type: ignore[arg-type]
    }
    return _race(rivals, len(windows), rounds, setting, note)


def _race(
    rivals: Mapping[str, Callable[[], object]],
    windows: int,
    rounds: int,
    setting: Setting,
    note: Callable[[Any], None],
) -> float:
    """Time the rivals, and return our windows a second. Each one's cold first pass is timed apart."""
    runtime = setting.runtime
    weights = sum(parameter.nbytes for parameter in setting.peer.model.parameters())
    figures: dict[str, dict[str, float]] = {}
    for name, work in rivals.items():
        if runtime.is_cuda:
            torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated() if runtime.is_cuda else 0
        figures[name] = {"cold windows/s": round(windows / timed(work, runtime), 1)}
        if runtime.is_cuda:  # The other rivals' tensors are on the card too.
            figures[name]["peak GB"] = round((torch.cuda.max_memory_allocated() - held + weights) / 1e9, 2)
        note(figures)
    seconds = {name: statistics.median(times) for name, times in alternate(rivals, rounds, runtime).items()}
    for name, taken in seconds.items():
        figures[name] |= {
            "windows/s": round(windows / taken, 1),
            "our lead": round(taken / seconds["ours"], 2),
        }
    note(figures)
    return windows / seconds["ours"]


def _table_1_seconds(
    setting: Setting, network: TorchNetwork, training_rate: float, reading_rate: float
) -> float:
    """Estimate the time for the paper's Table 1, from our windows a second.

    It has nine models, each with two epochs and two passes over the dev set. Six train on the questions whose
    answer is in the first sentence, and three on all.
    """
    examples = setting.examples
    first_share = sum(example.training_position == "1" for example in examples) / len(examples)
    windows_per_question = len(network.windower.cut(examples)) / len(examples)
    trained_questions = 2 * (6 * first_share + 3) * _SQUAD_TRAIN
    read_questions = 2 * 9 * _SQUAD_DEV
    return windows_per_question * (trained_questions / training_rate + read_questions / reading_rate)
