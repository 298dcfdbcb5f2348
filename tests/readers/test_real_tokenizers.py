"""Gold spans through real tokenizers. Only tokenizer files are downloaded."""

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from debiasqa._data.corpus import load
from debiasqa._data.sources import DEMO
from debiasqa._windows.batching import collate
from debiasqa._windows.tokens import Tokens
from debiasqa._windows.windows import Windower, WindowShape
from tests import tiny

pytestmark = pytest.mark.hub

AWKWARD = [
    tiny.example("Zürich lies by a lake.", "Zürich"),
    tiny.example("It is in   Łódź  today.", "Łódź"),
    tiny.example("One line.\r\nŽižkov follows.", "Žižkov"),
    tiny.example("They met at a cafe\u0301 nearby.", "cafe\u0301"),
    tiny.example("A smile 😀 cost 30\u00a0km of road.", "30\u00a0km"),
    tiny.example("他在 北京大学 读书。", "北京大学"),
    tiny.example("Filler words go here. " * 40 + "The end is Ωmega", "Ωmega"),
]


COMMON = [
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-cased-distilled-squad",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-mpnet-base-v2",
]
RARER = ["answerdotai/ModernBERT-base", "google/electra-small-discriminator", "microsoft/deberta-v3-small"]
"""A mirror of the Hub may lack these, so they never fail for being out of reach."""


@pytest.fixture(scope="module", params=COMMON + RARER)
def tokenizer(request, unavailable):
    try:
        return AutoTokenizer.from_pretrained(request.param)
    except OSError:
        (unavailable if request.param in COMMON else pytest.skip)(f"{request.param} cannot be downloaded")


def test_gold_labels_decode_to_the_gold_text(tokenizer):
    examples = AWKWARD + load(DEMO["demo:test"]).examples[:60]
    tokens = Tokens.of(tokenizer)
    windows = Windower(tokens, WindowShape(72, 16, 32, 30)).cut(examples)
    batch = collate(windows, np.arange(len(windows)))
    logits = torch.nn.functional.one_hot(torch.from_numpy(batch.labels), batch.mask.shape[1]).float()
    answers = tiny.decoded(windows, logits)
    assert [answer.text for answer in answers] == [example.answers[0] for example in examples]

    first = batch.input_ids[0, batch.mask[0]].tolist()
    assert first == tokenizer(examples[0].question, examples[0].context)["input_ids"]
