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
from debiasqa._plugins.registry import LoadedPlugin, load, options_by_plugin
from debiasqa._plugins.specs import as_spec, name_of
from debiasqa._plugins.stack import PluginStack, call, named_tensors
from debiasqa._readers.extractive.calibration import plan_tunings
from debiasqa._store.settings import RunSettings
from debiasqa._training.preparation import preparation, read_epochs
from debiasqa._training.teacher_request import nested_teacher, teacher_plugins, teacher_settings
from debiasqa._windows.batching import Batch, collate
from debiasqa._windows.windows import WindowShape

_QUESTIONS = [
    ("When did the mill open?", "The mill opened in spring. It closed soon.", "in spring"),
    ("What grows there?", "The hill is steep. Barley grows there. Sheep graze below it.", "Barley"),
    (
        "Where is the well?",
        "A well lies by the gate. It is dry. The gate is old. No one comes.",
        "by the gate",
    ),
    ("Who sold it?", "Rain fell. The roof held.", ""),
]
"""The question, the passage and the answer of each example that the checks use. The last has no answer."""


def build(plugin: object, options: Mapping[str, Any] | None) -> LoadedPlugin:
    """Load a plugin. One that asks to be tuned gets the last of its values."""
    spec = as_spec(plugin)
    own_options = options_by_plugin(options or {}, [spec])[name_of(spec)]
    member = load(spec, own_options)
    tunings = plan_tunings(PluginStack([member]))
    if not tunings:
        return member
    candidates = tunings[0]
    return candidates[-1].copy


class TinyRun:
    """A tiny model that knows only the words of some examples, with all their windows as one batch."""

    def __init__(self, stack: PluginStack, examples: Sequence[Example], precision: str = "fp32") -> None:
        self.stack = stack
        self.examples = examples
        runtime = Runtime(torch.device("cpu"), precision)
        self.network = TorchNetwork.of(_tiny_bert(examples), WindowShape(64, 128, 64, 30), runtime)
        self.network.attach(stack)
        self.model = TrainingForward(self.network.backbone, stack)
        self.windows = self.network.windower.cut(examples, cache=False)
        self.prior = AnswerPrior(self.windows)
        self.batch = runtime.move(collate(self.windows, np.arange(len(self.windows))))
        stack.prepare(preparation([self.windows], self._teach))

    def _teach(self, model: str | None, **changes: Any) -> Mapping[str, Tensor]:
        """Refuse a teacher that a run would refuse. For any other, return the tiny model's own logits."""
        stack = teacher_plugins(teacher_settings(RunSettings.layered(), changes))
        if stack.members:
            _TinyTeacher(stack, self.examples)
        return read_epochs(self.network, [self.windows])


class _TinyTeacher(TinyRun):
    """A teacher with plugins of its own, up to where its training would begin."""

    def _teach(self, model: str | None, **changes: Any) -> Mapping[str, Tensor]:
        if model is None:
            raise nested_teacher(self.stack)
        return super()._teach(model)


class Fixture(TinyRun):
    """One plugin on the tiny model, with the steps of a run that the checks need."""

    def __init__(self, member: LoadedPlugin, precision: str = "fp32") -> None:
        examples = [_example(str(number), *row) for number, row in enumerate(_QUESTIONS)]
        super().__init__(PluginStack([member]), examples, precision)
        self.member = member

    def calibrate(self) -> None:
        """Run the plugin's calibration pass, if it asks for one."""
        if self.member.calibration():
            self.model.eval()
            self.network.calibrate(self.stack, self.member, self.windows)

    def order_documents(self) -> None:
        """Call the hooks `measure` and `orders`, for a reader that sees only its first document."""
        passages = [Document(example.context) for example in self.examples]
        with_lists = []
        for example in self.examples:
            documents = [with_answer(passage, example.answers) for passage in passages]
            with_lists.append(example.with_documents(documents))
        for member in self.stack.unmeasured:
            member.measured(call(member, "measure", examples=with_lists, score=_score_first_document))
        with_one_document = with_lists[0].with_documents(passages[:1])
        for example in [*with_lists, with_one_document, *self.examples]:
            self.stack.orders(example)

    def losses(self, batch: Batch[Tensor]) -> dict[str, Tensor]:
        """Return the terms of the training loss, with the same random draws every time."""
        torch.manual_seed(0)
        terms: dict[str, Tensor] = self.model.train()(batch, self.prior, 0)
        return terms

    def train(self) -> None:
        """Take a few large steps that move the plugin's parameters, and leave the model's alone."""
        for _ in range(3):
            self.model.zero_grad()
            _total(self.losses(self.batch)).backward()
            for parameter in self.member.plugin.parameters():
                if parameter.grad is not None:
                    parameter.data -= 0.05 * parameter.grad.sign()
            self.stack.step()

    def gradient(self, parts: int, seed: int) -> Tensor:
        """Return the span head's gradient in the last of three steps, each over `parts` micro-batches."""
        for _ in range(3):
            self.model.train().zero_grad()
            for rows in np.array_split(np.arange(len(self.windows)), parts):
                torch.manual_seed(seed)
                batch = self.network.runtime.move(collate(self.windows, rows))
                loss = _total(self.model(batch, self.prior, seed))
                (loss * len(rows) / len(self.windows)).backward()
            self.stack.step()
        gradient: Tensor = self.network.pretrained.model.qa_outputs.weight.grad
        return gradient

    @torch.no_grad()
    def predict(self, batch: Batch[Tensor]) -> Tensor:
        """Return the logits at prediction, [windows, 2, tokens], with 0 for padding."""
        logits = infer(self.model.eval().backbone, [self.stack], batch)[0]
        return logits.where(batch.mask[:, None], 0)

    def outputs(self, batch: Batch[Tensor]) -> dict[str, Tensor]:
        """Return every tensor that the plugin can affect, by a name that a message can use."""
        named = {f"the loss term '{name}'": term for name, term in self.losses(batch).items()}
        for totals in self.stack.totals.values():
            named |= {f"the tally '{name}'": total.clone() for name, total in totals.items()}
        self.stack.step()
        if self.member.calibration():
            with torch.no_grad():
                logits, ctx = encode(self.model.eval().backbone, self.stack, batch, "calibrate")
                sums = named_tensors(self.member, "calibrate", logits, ctx)
            named |= {f"the calibration sum '{name}'": total for name, total in sums.items()}
        # Any extra padding is cut off, so that the outputs of a padded batch can be compared.
        length = self.batch.mask.shape[1]
        token_orders = views(self.model.backbone, self.stack, batch)
        if token_orders is not None:
            named["the views"] = token_orders[..., :length]
        named["the prediction"] = self.predict(batch)[..., :length]
        return named


def padded(batch: Batch[Tensor], extra: int) -> Batch[Tensor]:
    """Add `extra` tokens of padding to the end of every window."""
    return batch._replace(
        input_ids=pad(batch.input_ids, (0, extra), value=0),
        token_types=pad(batch.token_types, (0, extra), value=0),
        mask=pad(batch.mask, (0, extra), value=False),
        sentence_index=pad(batch.sentence_index, (0, extra), value=-1),
        word_index=pad(batch.word_index, (0, extra), value=-1),
        offsets=pad(batch.offsets, (0, 0, 0, extra), value=-1),
    )


def _total(terms: Mapping[str, Tensor]) -> Tensor:
    """Add up the terms of the loss."""
    return torch.stack(list(terms.values())).sum()


def _score_first_document(examples: Sequence[Example]) -> list[float]:
    """Score a reader that is right exactly when the gold document comes first."""
    return [float(example.position == "1") for example in examples]


def _example(id_: str, question: str, context: str, answer: str) -> Example:
    """Make an example. With an empty `answer`, it is unanswerable."""
    starts = sentence_starts(context)
    if not answer:
        return Example(id_, question, context, starts)
    start = context.index(answer)
    return Example(id_, question, context, starts, answers=(answer,), spans=((start, start + len(answer)),))


def _tiny_bert(examples: Sequence[Example]) -> Pretrained:
    """Make a seeded BERT of one layer without dropout, with a token for each word of the examples."""
    words: set[str] = set()
    for example in examples:
        words.update(re.findall(r"\w+|\S", f"{example.question} {example.context}".lower()))
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words)]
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
