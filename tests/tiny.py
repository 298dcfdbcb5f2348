"""Tiny models and made-up questions."""

import json
import random

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForQuestionAnswering, BertTokenizer

from debiasqa._data.example import Example
from debiasqa._model.forward import TrainingForward, infer
from debiasqa._model.network import TorchNetwork
from debiasqa._model.pretrained import Pretrained
from debiasqa._model.prior import AnswerPrior
from debiasqa._model.runtime import Runtime
from debiasqa._plugins.registry import load, options_by_plugin
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.answers import best_answer
from debiasqa._readers.reader import Request
from debiasqa._store.settings import Settings
from debiasqa._training.preparation import preparation, read_epochs
from debiasqa._windows.batching import collate
from debiasqa._windows.decoding import span_scores
from debiasqa._windows.logits import Reading
from debiasqa._windows.tokens import Tokens
from debiasqa._windows.windows import Windower, WindowShape

WORDS = ["oak", "elm", "ash", "fir", "yew", "bay", "fig", "ivy", "rye", "oat", "pea", "gum", "cafe", "what"]
VOCABULARY = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", ".", "?", "##s", *WORDS]

ARCHITECTURES = {
    "bert": {},
    "distilbert": {"hidden_dim": 32},
    "roberta": {"type_vocab_size": 1, "max_position_embeddings": 66},
    "xlm-roberta": {"type_vocab_size": 1, "max_position_embeddings": 66},
    "electra": {"embedding_size": 8},
    "deberta-v2": {
        "relative_attention": True,
        "position_biased_input": False,
        "pos_att_type": ["p2c", "c2p"],
    },
    "mpnet": {"max_position_embeddings": 66},
    "modernbert": {"cls_token_id": 2, "sep_token_id": 3, "bos_token_id": 2, "eos_token_id": 3},
}

FORMS = [
    ("rp", {}),
    ("er", {}),
    ("bp", {}),
    ("bp", {"bp.bias": "prob", "bp.prior": "word"}),
    ("lm", {}),
    ("lm", {"lm.shortcut": "overlap"}),
    ("lm", {"lm.form": "clark", "lm.entropy_weight": 0.5}),
    ("reweight", {}),
    ("confreg", {"confreg.shortcut": "overlap"}),
    ("groupdro", {}),
    ("groupdro", {"groupdro.shortcut": "overlap"}),
    ("qfree", {}),
    ("cfeqa", {}),
    ("cfeqa", {"cfeqa.space": "embeddings"}),
    ("cfeqa", {"cfeqa.space": "embeddings", "cfeqa.null_input": "per_position", "cfeqa.tokens": "all"}),
]
"""Each bundled plugin, with options that reach all of its code."""


def tokenizer():
    return BertTokenizer(vocab={token: i for i, token in enumerate(VOCABULARY)})


def model(architecture="bert", *, dropout=True, **changes):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    sizes |= {"vocab_size": len(VOCABULARY), "max_position_embeddings": 64, "pad_token_id": 1}
    config = AutoConfig.for_model(architecture, **sizes | ARCHITECTURES.get(architecture, {}) | changes)
    config.initializer_range = 0.2
    if not dropout:
        config.update({name: 0.0 for name in config.to_dict() if "dropout" in name})
    torch.manual_seed(0)
    return AutoModelForQuestionAnswering.from_config(config)


def save_model(folder, *args, **kwargs):
    Pretrained(model(*args, **kwargs), tokenizer(), None).save(folder)
    return str(folder)


class System:
    """A model without dropout under some plugins, whose prior and calibration come from `examples(20)`."""

    def __init__(self, plugins="", options=None, *, architecture="bert", runtime=None, **settings):
        chosen = Settings.layered({"plugins": plugins, "options": options, "max_length": 64}, settings)
        grouped = options_by_plugin(chosen.options, chosen.plugins)
        self.stack = PluginStack(load(name, grouped[name]) for name in chosen.plugins)
        self.pretrained = Pretrained(model(architecture, dropout=False), tokenizer(), None)
        self.runtime = runtime or Runtime(torch.device("cpu"), "fp32")
        self.network = TorchNetwork.of(self.pretrained, WindowShape.of(chosen), self.runtime)
        self.network.attach(self.stack)
        self.model = TrainingForward(self.network.backbone, self.stack)
        self.windows = self.network.windower.cut
        self.prior = AnswerPrior(self.windows(examples(20))).to(self.runtime.device)
        for member in self.stack.having("calibrate"):
            self.network.calibrate(self.stack, member, self.windows(examples(20)))

    def losses(self, batch, seed=0):
        return self.model.train()(batch, self.prior, seed)

    @torch.no_grad()
    def infer(self, batch, stacks=None):
        return infer(self.model.eval().backbone, stacks or [self.stack], batch)


def batch(system, chosen):
    """The model stands in for any teacher."""
    windows = system.windows(chosen)
    system.stack.prepare(preparation([windows], lambda *_, **__: read_epochs(system.network, [windows])))
    return system.runtime.move(collate(windows, np.arange(len(windows))))


def example(context, answer=None, question="what?", id="q"):
    """Sentences end at ". ", and the answer is its first occurrence."""
    starts = (0, *(i + 2 for i in range(len(context) - 2) if context[i : i + 2] == ". "))
    if answer is None:
        return Example(id, question, context, starts)
    start = context.index(answer)
    return Example(id, question, context, starts, (answer,), ((start, start + len(answer)),))


def examples(count, seed=0, unanswerable=0.0):
    """Passages of random words. A question asks for a word, which is its answer."""
    rng = random.Random(seed)
    made = []
    for number in range(count):
        sentences = [rng.choices(WORDS[:12], k=rng.randint(3, 7)) for _ in range(rng.randint(2, 6))]
        context = " ".join(" ".join(words).capitalize() + "." for words in sentences)
        word = rng.choice(rng.choice(sentences)[1:])
        answer = None if rng.random() < unanswerable else word
        made.append(example(context, answer, f"what {answer or 'cafe'}?", f"{seed}-{number}"))
    return made


def write_rows(path, chosen):
    with path.open("w") as file:
        for e in chosen:
            answers = {"text": e.answers, "answer_start": [start for start, _ in e.spans]}
            print(
                json.dumps({"id": e.id, "question": e.question, "context": e.context, "answers": answers}),
                file=file,
            )
    return str(path)


def predictions(folder):
    return json.loads((folder / "predictions" / "test.json").read_text())


def weights(folder):
    from safetensors.torch import load_file

    return load_file(folder / "model" / "model.safetensors") | load_file(folder / "plugins.safetensors")


def cut(examples, max_length=64, advance=128):
    return Windower(Tokens.of(tokenizer()), WindowShape(max_length, advance, 64, 30).fitted(512, 3)).cut(
        examples
    )


def decoded(windows, logits, n_best=1):
    readings = (Reading(n, rows, list(logits.numpy()[rows])) for n, rows in enumerate(windows.by_example()))
    return [best_answer(span_scores(windows, reading, 30), Request(n_best=n_best)) for reading in readings]
