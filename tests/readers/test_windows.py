import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

from debiasqa import DebiasQAError
from debiasqa._model.forward import encode
from debiasqa._model.prior import AnswerPrior
from debiasqa._windows import windows as module
from debiasqa._windows.batching import collate, prediction_batches, training_batches
from debiasqa._windows.tokens import Tokens
from tests import tiny
from tests.tiny import cut

TOKENS = Tokens.of(tiny.tokenizer())


def whole(windows):
    return collate(windows, np.arange(len(windows)))._replace(source=None)


def test_a_batch_is_what_the_tokenizer_makes_of_the_pairs():
    examples = tiny.examples(5)
    batch = whole(cut(examples))
    expected = tiny.tokenizer()([e.question for e in examples], [e.context for e in examples], padding=True)
    assert batch.input_ids.tolist() == expected["input_ids"]
    assert batch.token_types.tolist() == expected["token_type_ids"]
    assert batch.mask.astype(int).tolist() == expected["attention_mask"]


@settings(max_examples=60)
@given(st.integers(1, 90), st.integers(8, 40), st.integers(1, 50))
def test_windows_cover_every_token_and_advance_as_asked(words, max_length, advance):
    batch = whole(cut([tiny.example("oak " * words)], max_length, advance))
    held = [[word for word in row if word >= 0] for row in batch.word_index.tolist()]
    assert {word for row in held for word in row} == set(range(words))
    assert batch.input_ids.shape[1] <= max_length
    assert [row[0] for row in held] == [i * min(advance, max_length - 5) for i in range(len(held))]


def test_only_windows_with_the_whole_answer_are_labelled_and_sentences_count_in_the_passage():
    # Tokens: oak elm . ash fir yew . bay; each window holds four, after [CLS] what ? [SEP].
    batch = whole(cut([tiny.example("oak elm. ash fir yew. bay", "fir yew")], max_length=9, advance=1))
    assert batch.labels.tolist() == [[0, 0], [0, 0], [6, 7], [5, 6], [4, 5]]
    assert batch.sentence_index[-1].tolist() == [-1, -1, -1, -1, 1, 1, 1, 2, -1]


def test_the_first_token_of_the_passage_is_not_no_answer():
    assert whole(cut([tiny.example("oak elm", "oak"), tiny.example("oak elm")])).labels.tolist() == [
        [4, 4],
        [0, 0],
    ]


def test_answers_that_fit_no_window_are_named_and_left_out():
    long = tiny.example("oak elm ash fir yew bay", "elm ash fir yew bay", id="long")
    kept, unfit = cut([long, tiny.example("oak", "oak"), tiny.example("elm")], max_length=9).for_training()
    assert (unfit, kept.rows["example"].tolist()) == (["long"], [1, 2])


def test_questions_are_stripped_and_cut():
    windows = cut(
        [tiny.example("oak", question=" " * 2000 + "what"), tiny.example("oak", question="what " * 900)]
    )
    assert (windows.lengths.tolist(), windows.questions_cut) == ([5, 34], 1)


def test_without_a_limit_a_question_is_read_whole_or_refused():
    windower = module.Windower(TOKENS, module.WindowShape(384, 128, None, 30).fitted(512, 3))
    oak, elm, long = (
        tiny.example("oak", question="what " * count + word, id=word)
        for count, word in ((189, "oak"), (189, "elm"), (190, "ash"))
    )
    expected = tiny.tokenizer()([oak.question, elm.question], ["oak", "oak"])["input_ids"]
    assert whole(windower.cut([oak, elm])).input_ids.tolist() == expected
    assert windower.check_questions([oak, elm]) == 0
    for step in (windower.cut, windower.check_questions):
        with pytest.raises(DebiasQAError, match="Question ash has more than the 190 tokens"):
            step([oak, long])


def test_a_lone_surrogate_keeps_the_offsets():
    assert whole(cut([tiny.example("\ud83d oak", "oak")])).labels.tolist() == [[5, 5]]


def test_the_prior_counts_each_answer_once_and_gives_no_answer_its_share_of_windows():
    system = tiny.System(max_length=10, advance=2)
    examples = [
        tiny.example("oak elm. ash fir. yew", "ash"),  # Two windows, both with the answer.
        tiny.example("oak. elm", "oak. elm"),
        tiny.example("oak. elm", "oak"),
        tiny.example("oak. elm"),
    ]
    prior = AnswerPrior(system.windows(examples))
    _, ctx = encode(system.model.backbone, system.stack, tiny.batch(system, examples[:1]), "train", prior)
    # The second window is [CLS] what ? [SEP] . ash fir . yew [SEP].
    by_sentence = [[0.6, 0, 0, 0, 2, 1, 1, 1, 0, 0], [0.6, 0, 0, 0, 1, 2, 2, 2, 0, 0]]
    by_word = [[0.6, 0, 0, 0, 0, 1, 0, 0, 0, 0], [0.6, 0, 0, 0, 1, 1, 0, 0, 0, 0]]
    torch.testing.assert_close(ctx.answer_prior()[1], torch.tensor(by_sentence) / 3)
    torch.testing.assert_close(ctx.answer_prior("word")[1], torch.tensor(by_word) / 3)


def test_the_cache_follows_content_and_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("DEBIASQA_CACHE", str(tmp_path))
    examples = tiny.examples(9)
    expected = whole(cut(examples))
    builds, build = [], module._build
    monkeypatch.setattr(module, "_WORTH_CACHING", 0)
    monkeypatch.setattr(module, "_CHUNK", 4)
    monkeypatch.setattr(module, "_build", lambda *args: builds.append(1) or build(*args))
    for _ in range(2):
        torch.testing.assert_close(whole(cut(examples)), expected)
    assert len(builds) == 1
    next(tmp_path.rglob("1-head.npy")).write_bytes(b"damaged")
    torch.testing.assert_close(whole(cut(examples)), expected)
    cut(examples[1:])
    cut(examples, advance=3)
    assert len(builds) == 4


def test_a_cache_that_cannot_be_written_only_warns(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DEBIASQA_CACHE", str(tmp_path / "file"))
    monkeypatch.setattr(module, "_WORTH_CACHING", 0)
    assert len(cut(tiny.examples(3))) == 3
    assert "not cached" in caplog.text


@given(st.lists(st.integers(1, 384), min_size=1, max_size=300), st.integers(1, 13))
def test_batches_hold_every_window_once(lengths, size):
    lengths = np.array(lengths)
    training, predicting = training_batches(lengths, size, 0, 0), prediction_batches(lengths, 500, size)
    for batches in (training, predicting):
        assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
        assert max(map(len, batches)) <= size
    assert len(training) == -(-len(lengths) // size)
    assert all(len(batch) * lengths[batch].max() <= 500 for batch in predicting)


@pytest.mark.parametrize(("seed", "epoch"), [(0, 1), (1, 0)])
def test_training_batches_are_tight_and_change_with_seed_and_epoch(seed, epoch):
    lengths = np.random.default_rng(0).integers(50, 384, 2400)
    batches = training_batches(lengths, 12, seed, epoch)
    assert lengths.sum() / sum(len(batch) * lengths[batch].max() for batch in batches) > 0.98
    assert len({*map(frozenset, batches)} & {*map(frozenset, training_batches(lengths, 12, 0, 0))}) < 5


@pytest.mark.parametrize(
    "after", [processors.ByteLevel(), processors.RobertaProcessing(("</s>", 1), ("<s>", 0))]
)
def test_a_space_that_a_byte_level_tokenizer_made_up_costs_no_character(after):
    text, backend = "It opened in 1903.", Tokenizer(models.BPE())
    steps = [pre_tokenizers.Whitespace(), pre_tokenizers.ByteLevel(), pre_tokenizers.Punctuation()]
    backend.pre_tokenizer, backend.post_processor = pre_tokenizers.Sequence(steps), after
    backend.train_from_iterator(
        [text, "a"], trainers.BpeTrainer(special_tokens=["<s>", "</s>"], show_progress=False)
    )
    [run] = Tokens(backend, 0).passages([tiny.example(text)])
    assert [text[start:end] for start, end in run[:4, 2:4]] == ["It", "opened", "in", "1903"]
