"""A plugin on a tiny random BERT, with a few questions. Nothing is downloaded."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import BertConfig, BertForQuestionAnswering, BertTokenizer

from debiasqa._data.documents import with_answer
from debiasqa._data.example import Document, Example
from debiasqa._data.sentences import sentence_starts
from debiasqa._model.forward import TrainingForward, encode, infer, views
from debiasqa._model.network import TorchNetwork
from debiasqa._model.pretrained import Pretrained
from debiasqa._model.prior import AnswerPrior
from debiasqa._model.runtime import Runtime
from debiasqa._plugins.discovery import name_of
from debiasqa._plugins.registry import LoadedPlugin, load, options_by_plugin
from debiasqa._plugins.specs import as_spec
from debiasqa._plugins.stack import PluginStack, call, named_tensors
from debiasqa._runner.calibration import plan_tunings
from debiasqa._training.preparation import preparation, read_epochs
from debiasqa._windows.batching import Batch, collate
from debiasqa._windows.windows import WindowShape

_ROWS = [
    ("When did the mill open?", "The mill opened in spring. It closed soon.", "in spring"),
    ("What grows there?", "The hill is steep. Barley grows there. Sheep graze below it.", "Barley"),
    (
        "Where is the well?",
        "A well lies by the gate. It is dry. The gate is old. No one comes.",
        "by the gate",
    ),
    ("Who sold it?", "Rain fell. The roof held.", ""),
]


def build(plugin: object, options: Mapping[str, Any] | None) -> LoadedPlugin:
    """Load a plugin. One that asks to be tuned gets the last of its values."""
    spec = as_spec(plugin)
    member = load(spec, options_by_plugin(options or {}, [spec])[name_of(spec)])
    tunings = plan_tunings(PluginStack([member]))
    return tunings[0][-1].copy if tunings else member


class TinyRun:
    """A tiny model whose words are those of some examples, and all their windows as one batch."""

    def __init__(self, stack: PluginStack, examples: Sequence[Example], precision: str = "fp32") -> None:
        self.stack, self.examples = stack, examples
        runtime = Runtime(torch.device("cpu"), precision)
        self.network = TorchNetwork.of(_tiny_bert(examples), WindowShape(64, 128, 64, 30), runtime)
        self.network.attach(stack)
        self.model = TrainingForward(self.network.backbone, stack)
        self.windows = self.network.windower.cut(examples, cache=False)
        self.prior = AnswerPrior(self.windows)
        self.batch = runtime.move(collate(self.windows, np.arange(len(self.windows))))
        # The tiny model stands in for any teacher.
        stack.prepare(preparation([self.windows], lambda *_, **__: read_epochs(self.network, [self.windows])))


class Fixture(TinyRun):
    def __init__(self, member: LoadedPlugin, precision: str = "fp32") -> None:
        examples = [_example(str(number), *row) for number, row in enumerate(_ROWS)]
        super().__init__(PluginStack([member]), examples, precision)
        self.member = member

    def calibrate(self) -> None:
        if self.member.calibration():
            self.model.eval()
            self.network.calibrate(self.stack, self.member, self.windows)

    def order_documents(self) -> None:
        """Measure a reader that sees only its first document, and then order a list of the passages."""
        passages = [Document(example.context) for example in self.examples]
        lists = [e.with_documents(with_answer(d, e.answers) for d in passages) for e in self.examples]
        for member in self.stack.unmeasured:
            member.measured(call(member, "measure", examples=lists, score=_first_only))
        for example in (*lists, lists[0].with_documents(passages[:1])):
            self.stack.orders(example)

    def losses(self, batch: Batch[Tensor]) -> dict[str, Tensor]:
        torch.manual_seed(0)
        terms: dict[str, Tensor] = self.model.train()(batch, self.prior, 0)
        return terms

    def train(self) -> None:
        """A few large steps, which move the plugin's parameters and leave the model's."""
        for _ in range(3):
            self.model.zero_grad()
            torch.stack(list(self.losses(self.batch).values())).sum().backward()
            for parameter in self.member.plugin.parameters():
                if parameter.grad is not None:
                    parameter.data -= 0.05 * parameter.grad.sign()
            self.stack.step()

    def gradient(self, parts: int, seed: int) -> Tensor:
        """Of the span head in the third of three optimizer steps, each over this many micro-batches."""
        for _ in range(3):
            self.model.train().zero_grad()
            for rows in np.array_split(np.arange(len(self.windows)), parts):
                torch.manual_seed(seed)
                terms = self.model(self.network.runtime.move(collate(self.windows, rows)), self.prior, seed)
                (torch.stack(list(terms.values())).sum() * len(rows) / len(self.windows)).backward()
            self.stack.step()
        gradient: Tensor = self.network.pretrained.model.qa_outputs.weight.grad
        return gradient

    @torch.no_grad()
    def predict(self, batch: Batch[Tensor]) -> Tensor:
        """[windows, 2, tokens], with 0 for padding."""
        return infer(self.model.eval().backbone, [self.stack], batch)[0].where(batch.mask[:, None], 0)

    def outputs(self, batch: Batch[Tensor]) -> dict[str, Tensor]:
        """All that the plugin has a say in, by a name that a message can use."""
        named = {f"the loss term '{name}'": term for name, term in self.losses(batch).items()}
        for totals in self.stack.totals.values():
            named |= {f"the tally '{name}'": total.clone() for name, total in totals.items()}
        self.stack.step()
        if self.member.calibration():
            with torch.no_grad():
                encoded = encode(self.model.eval().backbone, self.stack, batch, "calibrate")
                sums = named_tensors(self.member, "calibrate", *encoded)
            named |= {f"the calibration sum '{name}'": total for name, total in sums.items()}
        length = self.batch.mask.shape[1]
        if (orders := views(self.model.backbone, self.stack, batch)) is not None:
            named["the views"] = orders[..., :length]
        return named | {"the prediction": self.predict(batch)[..., :length]}


def _first_only(examples: Sequence[Example]) -> list[float]:
    return [float(example.position == "1") for example in examples]


def padded(batch: Batch[Tensor], extra: int) -> Batch[Tensor]:
    fills = (0, 0, False, -1, -1)
    wider = [pad(tensor, (0, extra), value=fill) for tensor, fill in zip(batch[:5], fills, strict=True)]
    return Batch._make([*wider, pad(batch.offsets, (0, 0, 0, extra), value=-1), batch.labels, batch.source])


def _example(id_: str, question: str, context: str, answer: str) -> Example:
    start = context.index(answer)
    gold = ((answer,), ((start, start + len(answer)),)) if answer else ((), ())
    return Example(id_, question, context, sentence_starts(context), *gold)


def _tiny_bert(examples: Sequence[Example]) -> Pretrained:
    words = sorted(
        {word for e in examples for word in re.findall(r"\w+|\S", f"{e.question} {e.context}".lower())}
    )
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        initializer_range=0.2,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = BertForQuestionAnswering(config)
    return Pretrained(model, BertTokenizer(vocab={word: i for i, word in enumerate(vocabulary)}), None)
