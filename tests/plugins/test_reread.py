import numpy as np
import pytest
import torch

import debiasqa
from debiasqa import Answerer, DebiasQAError, Plugin, hookimpl
from debiasqa._shortcuts.rotation import rotate
from debiasqa._windows.batching import collate
from debiasqa._windows.views import mean_logits
from tests import tiny


def read(system, example):
    """Return, for each window, the logits of its passage's tokens, and of "no answer"."""
    [reading] = system.network.read(system.windows([example]), [system.stack])
    return [logits[0][:, np.isfinite(logits[0, 0])] for logits in reading.logits]


def views(system, *contexts):
    windows = system.windows([tiny.example(context) for context in contexts])
    batch = collate(windows, np.arange(len(windows)))
    return batch, system.network.views(system.stack, batch)


@pytest.mark.parametrize("beside", ["", "cfeqa"])
def test_it_is_the_mean_over_the_rotated_texts(beside):
    example = tiny.example("Oak elm. Ash fir yew. Fig.")
    plain = tiny.System(beside)
    expected = []
    for first, tokens_before in enumerate([0, 3, 7]):
        [logits] = read(plain, rotate(example, first))
        expected.append(np.hstack([logits[:, :1], np.roll(logits[:, 1:], tokens_before, axis=1)]))
    [found] = read(tiny.System(f"reread,{beside}"), example)
    np.testing.assert_allclose(found, np.mean(expected, axis=0), atol=1e-5)


def test_a_preference_for_the_first_sentence_cancels_out():
    batch, orders = views(tiny.System("reread"), "Oak. Elm ash. Fir. Yew.", "Oak elm.")
    calls = []

    def model(_, given):
        calls.append(len(given.mask))
        return np.stack([given.sentence_index == 0] * 2, axis=1)[None] * 8.0

    logits = mean_logits(model, batch, [orders])[0, :, 0]
    assert [set(row[inside]) for row, inside in zip(logits, batch.sentence_index >= 0, strict=True)] == [
        {2},
        {8},
    ]
    assert calls == [2, 1, 1, 1]


def test_stacks_share_the_readings_that_they_have_in_common():
    batch, every = views(tiny.System("reread"), "Oak. Elm ash. Fir. Yew.")
    _, two = views(tiny.System("reread", {"reread.max_readings": 2}), "Oak. Elm ash. Fir. Yew.")
    calls = []

    def model(numbers, given):
        calls.append(numbers)
        return np.stack([np.stack([given.sentence_index == 0] * 2, axis=1) * 8.0 + n for n in numbers])

    logits = mean_logits(model, batch, [every, two, None])[:, 0, 0]
    by_sentence = [[set(row[batch.sentence_index[0] == k]) for k in range(4)] for row in logits]
    assert by_sentence == [[{2}, {2}, {2}, {2}], [{5}, {1}, {5}, {1}], [{10}, {2}, {2}, {2}]]
    assert calls == [[0, 1, 2], [0], [0, 1], [0]]


def test_bounded_readings_start_at_evenly_spaced_sentences():
    batch, orders = views(tiny.System("reread", {"reread.max_readings": 3}), "Oak elm. " * 7)
    opening = np.flatnonzero(batch.sentence_index[0] == 0)[0]
    assert batch.sentence_index[0, orders[:, 0, opening]].tolist() == [0, 2, 4]


def test_a_long_passage_is_rotated_within_each_window():
    batch, orders = views(tiny.System("reread", max_length=16, advance=11), "Oak elm ash. " * 30)
    readings = [len(np.unique(orders[:, window], axis=0)) for window in range(len(batch.mask))]
    assert readings == [len(set(row) - {-1}) for row in batch.sentence_index.tolist()]
    assert max(readings) <= 4 < len(readings)


@pytest.mark.slow
def test_it_needs_no_data_and_works_wherever_a_model_answers(finished, recipe, tmp_path):
    folder, plain = finished
    pairs = [(e.question, e.context) for e in tiny.examples(6, seed=4)] + [("what?", "Oak elm. " * 60)]
    ours = Answerer(folder, plugins="cfeqa,reread").answer_many(pairs)
    assert ours != Answerer(folder).answer_many(pairs)
    debiasqa.export(folder, plugins="cfeqa,reread", out=tmp_path / "onnx")
    exported = Answerer(tmp_path / "onnx").answer_many(pairs)
    assert [a.logit for a in exported] == pytest.approx([a.logit for a in ours], abs=1e-4)
    piped = debiasqa.pipeline(model=folder, plugins="cfeqa,reread")(*pairs[0], max_answer_len=30)
    assert piped["answer"] == ours[0].text

    result = debiasqa.evaluate(folder, plugins="reread", eval=recipe["eval"], sweep="reread.max_readings=1,8")
    assert result["without_inference_plugins"] == plain["without_inference_plugins"]
    once, often = (point["scores"] for point in result["sweep"])
    assert (once, often) == (plain["without_inference_plugins"]["scores"], result["scores"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda order: order[0], "not int64 indices"),
        (lambda order: order * 0, "every token once"),
        (lambda order: order.flip(-1), "outside the passage"),
    ],
)
def test_wrong_views_are_refused(install, change, message):
    class Wrong(Plugin):
        @hookimpl
        def views(self, ctx):
            return change(torch.arange(ctx.mask.shape[1]).expand(1, *ctx.mask.shape))

    install(wrong=Wrong)
    with pytest.raises(DebiasQAError, match=f"'wrong'.*{message}"):
        views(tiny.System("wrong"), "Oak. Elm.")
    with pytest.raises(DebiasQAError, match="cannot be combined"):
        tiny.System("wrong,reread")
