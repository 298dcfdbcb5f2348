"""A bundled plugin's results may change only together with its `revision`.

revisions.json holds a summary of what each hook returned, by plugin, revision and options. No model takes
part, and the comparison allows for rounding, so it holds on any processor.

After raising a revision, or for a new plugin, run `python -m tests.plugins.test_revisions`. It adds the
missing entries, and never changes one.
"""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from debiasqa import Document, Embedding, ModelInfo, Preparation, Targets
from debiasqa._plugins.registry import load
from debiasqa._plugins.stack import call
from debiasqa.testing import make_context
from tests.helpers import example, unanswerable
from tests.plugins.bundled import BUNDLED

PINS = Path(__file__).with_name("revisions.json")
WIDTH = 4
MODEL = ModelInfo(
    architecture="bert", hidden_size=WIDTH, embedding_size=WIDTH, max_positions=96, window_length=80
)
EXAMPLES = [
    example(0, sentences=3, answer_in=1),
    example(1, sentences=2, answer_in=1),
    example(2, sentences=4, answer_in=2),
    example(3, sentences=10, answer_in=7),
    unanswerable(4),
]
MORE_OPTIONS = {
    "bp": [{"prior": "word"}],
    "cfeqa": [
        {"alpha": "auto"},
        {"space": "embeddings"},
        {"space": "embeddings", "null_input": "per_position"},
    ],
    "lm": [{"entropy_weight": 0.5, "offset": 1, "prior": "word"}],
    "place": [{"curve": [30, 10, 50], "questions": 4}],
    "reorder": [{"order": "reversed", "top": 3}, {"order": "shuffled"}],
    "reread": [{"max_readings": 3}],
}
"""Options that reach code which a plugin's defaults and forms do not."""


def wave(frequency, *shape):
    """Return fixed, uneven values between -1 and 1."""
    steps = torch.arange(torch.Size(shape).numel(), dtype=torch.float64)
    return (frequency * steps**2).sin().reshape(shape).float()


def summary(values):
    """Return the mean and two weighted means, which depend on every value and on its place."""
    values = torch.as_tensor(values).detach().double().flatten()
    values = values.where(values > -1e8, 0)  # Padding would drown the rest.
    weights = [1, wave(0.3, len(values)), wave(0.7, len(values))]
    return [round(float((weight * values).mean()), 7) for weight in weights]


def context(phase):
    """Return a context in which fixed values stand in for all that a model would compute."""
    ctx = make_context(EXAMPLES, phase)
    windows, tokens = ctx.mask.shape
    return replace(
        ctx,
        _embed_words=lambda ids: wave(0.11, windows, tokens, WIDTH),
        _embeddings=1 + wave(0.13, windows, tokens, WIDTH),
        _hidden=wave(0.17, windows, tokens, WIDTH),
        _encode=lambda ids, mask: wave(0.19, windows, 2, tokens) + mask[:, None],
    )


def results(name, options):
    """Call each of a plugin's hooks in the order of a run, and return what they gave, by name."""
    member = load(name, options)
    train, calibrate, predict = context("train"), context("calibrate"), context("predict")
    windows, tokens = train.mask.shape
    logits = (3 * wave(0.23, windows, 2, tokens)).masked_fill(~train.mask[:, None], -1e9)
    found = {}

    def run(hook, **arguments):
        return call(member, hook, **arguments) if hook in member.hooks else None

    def keep(label, value):
        if isinstance(value, dict):
            found.update({f"{label} {key}": tensor for key, tensor in value.items()})
        elif value is not None:
            found[label] = value

    def embed(label, ctx):
        embedding = run("embed", embedding=Embedding(position_ids=train.word_index), ctx=ctx)
        if embedding is not None:
            keep(f"{label} positions", embedding.position_ids)
            for change in embedding._changes:
                keep(f"{label} vectors", change(ctx.embeddings))

    torch.manual_seed(0)
    run("setup", model=MODEL)
    changed = run("examples", examples=EXAMPLES * 4, epoch=0, rng=random.Random(0))
    if changed is not None:
        keep("examples", [start for one in changed for start, _ in one.spans])
    preparation = Preparation(
        examples=EXAMPLES,
        _probabilities=lambda shortcut: torch.tensor([0.5, 0.5, 0.25, 0.25]),
        _ranks=lambda shortcut: torch.tensor([0, 0, 1, 6]),
        _teacher=lambda model: lambda ctx: logits / 2,
    )
    run("prepare", run=preparation)

    if member.role.trains:
        embed("train", train)
    keep("logits", run("logits", logits=logits, ctx=train))
    keep("loss", run("loss", logits=logits, ctx=train))
    run("step", totals=run("tally", losses=50 + 40 * wave(0.29, windows), ctx=train))
    plain = Targets(distribution=logits.softmax(-1), weights=torch.ones(windows))
    targets = run("targets", targets=plain, ctx=train)
    if targets is not None:
        keep("weights", targets.weights)
        keep("distribution", tokens * targets.distribution)

    sums = run("calibrate", logits=logits, ctx=calibrate) or {}
    run("calibrated", totals={key: total.double() for key, total in sums.items()})
    tuning = member.tuning()
    if tuning is not None:
        keep("tuning", [*tuning.values, tuning.size, tuning.source == "train", tuning.fallback or 0])
    keep("state", dict(member.plugin.state_dict()))

    documents = [Document(f"Text {number}.", gold=number == 0) for number in range(12)]
    with_lists = [one.with_documents(documents) for one in EXAMPLES[:4]]
    keep("measure", run("measure", examples=with_lists * 3, score=score_by_place))
    keep("orders", run("orders", example=with_lists[0]))
    if member.role.predicts:
        embed("predict", predict)
    keep("views", run("views", ctx=predict))
    keep("inference", run("inference", logits=logits, ctx=predict))
    return found


def score_by_place(examples):
    """Score a reader that does better the later the gold document stands, and on some questions."""
    scores = []
    for one in examples:
        place = [document.gold for document in one.documents].index(True)
        scores.append((place**2 + int(one.id) * place) / 200)
    return scores


def summaries(name, options):
    return {label: summary(values) for label, values in results(name, options).items()}


@pytest.mark.parametrize("name", BUNDLED)
def test_results_change_only_with_the_revision(name):
    revision = load(name).record().revision
    cases = json.loads(PINS.read_text()).get(f"{name} {revision}")
    assert cases, "Run `python -m tests.plugins.test_revisions` to record this revision's results."
    for case in cases:
        assert case["results"]
        expected = {label: pytest.approx(some, rel=1e-4, abs=1e-5) for label, some in case["results"].items()}
        assert summaries(name, case["options"]) == expected, f"Raise the revision of '{name}'."


def add_missing_pins():
    pins = json.loads(PINS.read_text())
    for name in BUNDLED:
        loaded = load(name)
        key = f"{name} {loaded.record().revision}"
        if key in pins:
            continue
        pins[key] = []
        forms = [{"form": form} for form in loaded.plugin.forms]
        for given in [{}, *forms, *MORE_OPTIONS.get(name, [])]:
            # All options are stored, because a run records them too: a new default needs no new revision.
            options = load(name, given).options
            case = {"options": options, "results": summaries(name, options)}
            if case not in pins[key]:
                pins[key].append(case)
    entries = []
    for key, cases in sorted(pins.items()):
        lines = ",\n".join(f"  {json.dumps(case)}" for case in cases)
        entries.append(f'"{key}": [\n{lines}\n]')
    PINS.write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    add_missing_pins()
