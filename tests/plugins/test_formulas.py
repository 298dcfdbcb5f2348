"""Each formula against a case worked out with plain arithmetic."""

from collections import Counter
from dataclasses import replace
from math import exp, log, sqrt

import pytest
import torch

from debiasqa import Context, DebiasQAError, Embedding, ModelInfo
from debiasqa._plugins.registry import load

MODEL = ModelInfo(architecture="bert", hidden_size=2, embedding_size=2, max_positions=6, window_length=4)
# One window of three tokens and one of padding, whose values would spoil any result they reached.
LOGITS = torch.tensor([[[log(1), log(2), log(5), -1e9], [log(2), log(1), log(1), -1e9]]])
SHARES = [[1 / 8, 2 / 8, 5 / 8], [2 / 4, 1 / 4, 1 / 4]]
PRIORS = {"sentence": [[0, 0.75, 0.25, 0], [0, 0.5, 0.5, 0]], "word": [[0, 0.1, 0.2, 0], [0, 0.3, 0, 0]]}
HIDDEN = [[1.0, 0.0], [0.0, 2.0], [3.0, 4.0], [50.0, 50.0]]


def plugin(name, **options):
    built = load(name, options).plugin
    if hasattr(built, "setup"):
        built.setup(MODEL)
    return built


def context(phase="train", mask=((1, 1, 1, 0),), embeddings=None, seed=0):
    mask = torch.tensor(mask).bool()
    passage = mask & (torch.arange(mask.shape[1]) > 0)
    return Context(
        phase=phase,
        input_ids=mask.long(),
        mask=mask,
        passage_mask=passage,
        sentence_index=passage.long() - 1,
        word_index=passage.long() - 1,
        labels=None,
        generator=torch.Generator().manual_seed(seed),
        _embed_words=lambda ids: torch.tensor([2.0, 0.0]).expand(*ids.shape, 2),
        _prior=lambda _, unit, shortcut: torch.tensor([PRIORS[unit]]),
        _hidden=torch.tensor([HIDDEN]),
        _embeddings=embeddings,
    )


def entropy(scores):
    total = sum(map(exp, scores))
    return -sum(exp(score) / total * log(exp(score) / total) for score in scores)


def mixed(prior, bias):
    return torch.tensor(
        [[log(s) + bias(p) for s, p in zip(SHARES[i], PRIORS[prior][i], strict=False)] for i in (0, 1)]
    )


def test_er_rewards_the_entropy_of_the_cosines():
    cosines = [1, 0, 3 / 5]
    assert plugin("er").loss(context())["entropy"].item() == pytest.approx(-8 * entropy(cosines))
    assert plugin("er", weight=3).loss(context())["entropy"].item() == pytest.approx(-3 * entropy(cosines))


@pytest.mark.parametrize("prior", ["sentence", "word"])
@pytest.mark.parametrize(
    ("options", "bias"),
    [
        ({"form": "authors"}, lambda p: p),
        ({"form": "clark"}, lambda p: log(p + 0.001)),
        ({"bias": "log", "smoothing": 0.5}, lambda p: log(p + 0.5)),
    ],
)
def test_bp_adds_the_prior(prior, options, bias):
    got = plugin("bp", prior=prior, **options).logits(LOGITS, context())
    torch.testing.assert_close(got[0, :, :3], mixed(prior, bias))


def gated(**options):
    lm = plugin("lm", **options)
    lm.gate.weight.data = torch.tensor([[0.5, -0.1]])  # w·h is 0.5, -0.2 and 1.1, and 20 on the padding.
    return lm


@pytest.mark.parametrize(
    ("options", "prior", "bias"),
    [
        ({}, "sentence", lambda p: log(1 + exp(1.1)) * p),
        ({"offset": 8, "prior": "word"}, "word", lambda p: log(1 + exp(9.1)) * p),
        ({"form": "clark"}, "sentence", lambda p: log(1 + exp(1.1)) * log(p + 0.001)),
    ],
)
def test_lm_gates_the_prior(options, prior, bias):
    torch.testing.assert_close(gated(**options).logits(LOGITS, context())[0, :, :3], mixed(prior, bias))


def test_lm_has_an_offset_and_a_penalty_only_on_request():
    assert [name for name, _ in gated().named_parameters()] == ["gate.weight"]
    assert gated().loss(context()) is None
    g = log(1 + exp(1.1))
    start, end = (entropy([g * log(p + 0.001) for p in side[:3]]) for side in PRIORS["sentence"])
    got = gated(form="clark", entropy_weight=0.4).loss(context())["entropy"]
    assert got.item() == pytest.approx(0.4 * (start + end) / 2, rel=1e-5)


def test_rp_draws_every_sorted_subset_equally_often():
    ctx = context(mask=[[1, 1, 0, 0]] * 3000)
    drawn = plugin("rp").embed(Embedding(position_ids=torch.zeros(3000, 4)), ctx).position_ids
    counts = Counter(map(tuple, drawn[:, :2].tolist()))
    assert set(counts) == {(a, b) for a in range(6) for b in range(a + 1, 6)}
    assert all(150 < count < 250 for count in counts.values())  # 200 expected, with a deviation of 14.


def test_rp_keeps_to_its_range():
    plain = Embedding(position_ids=torch.arange(4)[None])
    assert plugin("rp", positions=4).embed(plain, context(mask=[[1] * 4])).position_ids.tolist() == [
        [0, 1, 2, 3]
    ]
    with pytest.raises(DebiasQAError, match="between the window's length, 4, and the model's range, 6"):
        plugin("rp", positions=7)


def calibrated(logits, ctx, **options):
    cfeqa = plugin("cfeqa", **{"tokens": "all"} | options)
    cfeqa.calibrated({name: total.double() for name, total in cfeqa.calibrate(logits, ctx).items()})
    return cfeqa


SEEN = torch.tensor([[[1.0, 2, 3], [0, 0, 6]], [[3, 6, -1e9], [2, 4, -1e9]]])
SEEN_MASK = [[1, 1, 1], [1, 1, 0]]


def test_cfeqa_subtracts_the_mean_logit_at_each_position():
    cfeqa = calibrated(SEEN, context("calibrate", SEEN_MASK), min_count=1)
    # The means are (2, 4, 3) and (1, 2, 6).
    corrected = cfeqa.inference(torch.full((1, 2, 3), 10.0), context("predict", [[1, 1, 1]]))
    assert corrected.tolist() == [[[6, 2, 4], [8, 6, -2]]]


def test_cfeqa_fills_rare_and_unseen_positions_from_their_neighbours():
    start = calibrated(SEEN, context("calibrate", SEEN_MASK), min_count=2).mean[:, 0]
    near = exp(-1 / 8)
    nearby = (4 * near**2 + 8 * near + 3) / (2 * near**2 + 2 * near + 1)
    assert start.tolist() == pytest.approx([2, 4, (3 + nearby) / 2, nearby, nearby, nearby])


def test_cfeqa_can_count_passage_tokens_alone():
    start = calibrated(SEEN, context("calibrate", SEEN_MASK), min_count=1, tokens="passage").mean[:, 0]
    near = exp(-1 / 8)
    assert start[:3].tolist() == pytest.approx([(8 + 3 * near) / (2 + near), 4, 3])


def in_sentences(phase, index):
    """Make a context whose first token is the question's. A -1 after it is padding."""
    index = torch.tensor(index)
    return replace(
        context(phase, ((index >= 0) | (torch.arange(index.shape[1]) == 0)).tolist()), sentence_index=index
    )


@pytest.mark.parametrize("first", [0, 20], ids=["first window", "later window"])
def test_a_round_of_cfeqa_takes_the_sentences_mean_and_what_that_leaves_at_the_position(first, monkeypatch):
    monkeypatch.setattr("debiasqa_plugins.cfeqa._ROUNDS", 1)
    starts = torch.tensor([[99.0, 9, 6, 1], [99, 6, -3, -1e9]])
    seen = in_sentences("calibrate", [[-1, 0, 0, 1], [-1, first, first + 1, -1]])
    cfeqa = calibrated(torch.stack([starts, -starts], 1), seen, tokens="sentences", min_count=1)
    # Sentence 1 has 9, 6 and 6. Sentence 2 has 1 and -3, and borrows 30 tokens. Sentence 3 was never seen.
    one, two = 7, (1 - 3 + 30 * 7) / 32
    left = [(9 - one + 6 - one) / 2, (6 - one - 3 - two) / 2, 1 - two]
    expected = torch.tensor([one + left[0], two + left[1], two + left[2]])
    asked = in_sentences("predict", [[-1, first, first + 1, first + 2]])
    corrected = cfeqa.inference(torch.zeros(1, 2, 4), asked)
    torch.testing.assert_close(corrected[0, :, 1:], -2 * torch.stack([expected, -expected]))


@pytest.mark.parametrize(("tokens", "is_level"), [("sentences", True), ("passage", False)])
def test_cfeqa_levels_a_favoured_sentence_of_any_length_and_a_slope_over_positions(tokens, is_level):
    index = [[-1, *[0] * length, *[1] * (5 - length)] for length in (1, 2, 3, 4)]
    ctx = in_sentences("calibrate", index * 1000)
    logits = (5.0 * (ctx.sentence_index == 0) - torch.arange(6))[:, None].expand(-1, 2, -1)
    corrected = calibrated(logits, ctx, tokens=tokens, alpha=1).inference(logits, ctx)
    assert (corrected[..., 1:].abs().max() < 0.05) == is_level


def test_cfeqa_has_no_other_formula_for_a_caller_that_gives_no_context():
    with pytest.raises(TypeError, match="ctx"):
        plugin("cfeqa").inference(LOGITS)


@pytest.mark.parametrize(
    ("null_input", "expected"),
    [
        # x* = (3, 4) / 5, so λ = 11 / 5 for x = (1, 2).
        ("shared", [[1 - 2 * 2.2 * 0.6, 2 - 2 * 2.2 * 0.8]] * 2),
        # x* = (1, 1) / √2 and (2, 3) / √13, so λ = 3 / √2 and 8 / √13.
        ("per_position", [[1 - 2 * 3 / sqrt(2) ** 2, 2 - 3], [1 - 2 * 16 / 13, 2 - 2 * 24 / 13]]),
    ],
)
def test_cfeqa_projects_the_null_input_out_of_the_embeddings(null_input, expected):
    seen = context("calibrate", [[1, 1, 0]], torch.tensor([[[1.0, 1], [2, 3], [99, 99]]]))
    cfeqa = calibrated(SEEN[:1], seen, space="embeddings", null_input=null_input, min_count=1)
    plain = Embedding(position_ids=torch.arange(2)[None])
    [change] = cfeqa.embed(plain, context("predict", [[1, 1]]))._changes
    torch.testing.assert_close(change(torch.tensor([[[1.0, 2], [1, 2]]])), torch.tensor([expected]))
    assert cfeqa.inference(LOGITS, context("predict")) is None
    assert cfeqa.embed(plain, context("train")) is None
