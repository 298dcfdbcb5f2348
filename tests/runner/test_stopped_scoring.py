"""A run or a suite that is stopped while it scores goes on from the answers that it kept."""

import gzip
import json
from dataclasses import replace

import pytest
import torch

import debiasqa
from debiasqa import Answer, Plugin, hookimpl
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._runner.kept_answers import KeptAnswers
from tests import tiny
from tests.helpers import grid, read, write_lists

PART = 4


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr("debiasqa._windows.logits.QUESTIONS_AT_ONCE", PART)
    monkeypatch.setattr("debiasqa._runner.kept_answers.QUESTIONS_AT_ONCE", PART)


@pytest.fixture
def count_reads(monkeypatch):
    """Call a function, and count the passages that it scores. With `stop_after`, interrupt it there."""

    def count(function, *arguments, stop_after=None, **keywords):
        original, reads = ExtractiveReader._answer_share, []

        def answer_share(self, examples, stacks, request):
            def on_answered(answers):
                if len(reads) == stop_after:
                    raise KeyboardInterrupt
                reads.append(answers)
                request.on_answered(answers)

            watched = request._replace(on_answered=on_answered) if request.on_answered else request
            return original(self, examples, stacks, watched)

        with monkeypatch.context() as patch:
            patch.setattr(ExtractiveReader, "_answer_share", answer_share)
            if stop_after is None:
                function(*arguments, **keywords)
            else:
                with pytest.raises(KeyboardInterrupt):
                    function(*arguments, **keywords)
        return len(reads)

    return count


def outputs(folder):
    """All that a folder says of its answers. The rows hold each answer's score, to the last digit."""
    result = read(folder)
    rows = {file.name: file.read_text() for file in folder.glob("questions/*")}
    return result["scores"], result["sweep"], result["without_inference_plugins"], read(folder, "spans"), rows


@pytest.mark.parametrize("kind", ["plain", "plugins", "two sets", "lists"])
def test_a_resumed_run_reads_only_the_rest_and_answers_as_an_unbroken_one(
    kind, recipe, count_reads, tmp_path
):
    other = tiny.write_rows(tmp_path / "other.jsonl", tiny.examples(6, seed=3))
    changes, stop_after, kept = {
        "plain": ({}, 10, 8),
        "plugins": ({"plugins": "lm,cfeqa,reread", "sweep": "cfeqa.alpha=0,2"}, 10, 8),
        "two sets": ({"eval": [recipe["eval"], other]}, 15, 13),
        "lists": ({"eval": write_lists(tmp_path / "lists.json", 3)}, 10, 8),
    }[kind]
    settings = recipe | changes
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"

    everything = count_reads(debiasqa.run, out=unbroken, **settings)
    count_reads(debiasqa.run, out=broken, stop_after=stop_after, **settings)
    assert count_reads(debiasqa.run, out=broken, resume=True) == everything - kept > 0
    assert outputs(broken) == outputs(unbroken)
    assert not list(tmp_path.glob("*/.answers"))


def test_a_suite_goes_on_after_two_stops(write_suite, count_reads, tmp_path):
    suite = write_suite(grid("rotate", "rotate,reread"))
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    assert count_reads(debiasqa.bench, suite, out=unbroken, device="cpu") == 13

    count_reads(debiasqa.bench, suite, out=broken, device="cpu", stop_after=5)
    count_reads(debiasqa.bench, suite, out=broken, device="cpu", stop_after=5)
    assert count_reads(debiasqa.bench, suite, out=broken, device="cpu") == 13 - 2 * PART
    for cell in ("dev/k1/rotate-seed0", "dev/k1/rotate+reread-seed0"):
        assert outputs(broken / cell) == outputs(unbroken / cell)
    assert not list(tmp_path.rglob(".answers"))


@pytest.mark.parametrize("change", ["nothing", "weights", "plugin state", "precision", "code"])
def test_answers_are_not_reused_once_they_could_differ(
    change, recipe, install, count_reads, monkeypatch, tmp_path
):
    hidden = {"weights": 0.0, "plugin state": 0.0}
    """Stands for what no identity records, such as another device's rounding."""

    class Drift(Plugin):
        @hookimpl
        def loss(self, logits):
            return {"drift": hidden["weights"] * logits[:, 0, 0]}

    class Shift(Plugin):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            self.register_buffer("shift", torch.tensor(hidden["plugin state"]))

        @hookimpl
        def inference(self, logits):
            return logits + self.shift

    install(drift=Drift, shift=Shift)
    count_reads(debiasqa.run, out=tmp_path, plugins="drift,shift", stop_after=10, **recipe)
    (tmp_path / "checkpoint.safetensors").unlink()
    hidden[change] = 1.0
    if change == "code":
        monkeypatch.setattr("debiasqa._runner.kept_answers.package_hash", lambda classes: "edited")
    again = {"precision": "bf16"} if change == "precision" else {}
    reads = count_reads(debiasqa.run, out=tmp_path, resume=True, **again)
    assert reads == (13 - 8 if change == "nothing" else 13)


def test_the_time_of_the_kept_answers_counts(recipe, count_reads, tmp_path):
    count_reads(debiasqa.run, out=tmp_path, stop_after=10, **recipe)
    for file in tmp_path.glob(".answers/*/*/*.gz"):
        _, answers = json.loads(gzip.decompress(file.read_bytes()))
        file.write_bytes(gzip.compress(json.dumps([1e6, answers]).encode()))
    assert debiasqa.run(out=tmp_path, resume=True)["timings"]["eval_seconds"] // 1e6 == 2


def test_every_field_of_an_answer_is_kept(tmp_path):
    span = Answer(id="q", text="é\ud83d\n", start=0, end=3, score=0.1 + 0.2, null_margin=-1e9, logit=1 / 3)
    answer = replace(span, n_best=(span,), _features=(0.5, 1 / 7))
    no_answer = Answer(id="q", text="", start=None, end=None, score=0.0)
    kept = KeptAnswers(tmp_path)
    kept.add([answer, no_answer])
    kept.write()
    [reopened] = KeptAnswers(tmp_path).answers
    assert list(map(vars, reopened)) == [vars(answer), vars(no_answer)]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:30] + bytes([data[30] ^ 1]) + data[31:]],
    ids=["empty", "cut", "one bit"],
)
def test_a_damaged_part_is_answered_again(damage, tmp_path, caplog):
    kept = KeptAnswers(tmp_path)
    for number in range(3 * PART):
        kept.add([Answer(id=str(number), text="oak", start=0, end=3, score=0.5)])
    file = tmp_path / f"{PART}.json.gz"
    file.write_bytes(damage(file.read_bytes()))
    assert KeptAnswers(tmp_path).answers == kept.answers[:PART]
    assert "is damaged" in caplog.text
