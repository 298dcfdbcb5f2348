"""The leaderboard as plain data: boards hold tables, and tables hold rows.

Every figure here is computed once, by `ranking`. The pages only choose and format them.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from debiasqa._store.stored import StoredSet

UNKNOWN_SUBSET = "unknown"
"""The training subset of a model that was only evaluated."""

SCORES = (
    ("first", "em"),
    ("first", "f1"),
    ("later", "em"),
    ("later", "f1"),
    ("all", "em"),
    ("all", "f1"),
)
"""The main scores of a row, each as a part of the evaluation set and a metric."""


@dataclass(frozen=True)
class Spread:
    """A score over the seeds of a method."""

    mean: float
    sd: float | None
    """The sample standard deviation. None for one seed."""


@dataclass(frozen=True)
class Gain:
    """The difference between two methods, in F1 on all questions."""

    value: float
    passage_margin: float
    """Half the width of the paired 95% interval over passages."""
    noise: float
    """The same, widened by the spread between seeds."""

    @property
    def low(self) -> float:
        return self.value - self.noise

    @property
    def high(self) -> float:
        return self.value + self.noise

    @property
    def is_noise(self) -> bool:
        return abs(self.value) <= self.noise


@dataclass(frozen=True)
class PluginSummary:
    """What the pages say of one plugin."""

    name: str
    title: str
    cost: str
    """The work that it adds to a plain run. Blank if it adds none."""
    needs_training: bool


@dataclass(frozen=True)
class Sweep:
    """F1 for each value of a swept option, averaged over seeds."""

    option: str
    f1: Mapping[str, float]
    f1_without_inference_plugins: float


@dataclass(frozen=True)
class Calls:
    """What a language model needed to answer the whole evaluation set."""

    count: int
    tokens: int
    faults: int
    """How many calls were refused, empty, cut short or too long."""


@dataclass(frozen=True)
class Credit:
    """Whose row a submission is."""

    package: str
    version: str
    link: str
    """An http or https address. Reading a submission refuses any other."""

    def __str__(self) -> str:
        return f"{self.package} {self.version}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Row:
    """One method in one table, summed up over its seeds."""

    name: str
    """The method's name in the results."""
    label: str
    """The method's name on the pages."""
    varied: Mapping[str, Any]
    """Its value of each setting and option that was varied on its board. None if it lacks the plugin."""
    plugin_list: str
    """Its plugins as `--plugins` takes them, or "none"."""
    plugins: Sequence[PluginSummary]
    options: Mapping[str, str]
    runs: Sequence[StoredSet]
    """One for each seed."""
    credit: Credit | None

    model: str
    eval_set: str
    train_size: int | None
    """None for a model that was only evaluated."""
    train_seconds: float
    devices: Sequence[str]
    calls: Calls | None
    saw_eval_inputs: bool
    seen_left_out: int

    f1: float
    """On all questions. Rows are ranked by it."""
    f1_margin: float
    """Half the width of the 95% interval of `f1` over passages."""
    scores: Mapping[tuple[str, str], Spread | None]
    """By part of the set and metric, such as ("later", "em") or ("3", "f1"). None for an empty part."""
    needs_strict: bool
    """Whether EM counts an answer whose number or sign is wrong, so that tables show the strict match."""
    position_margins: Mapping[str, float]
    """Half the width of an approximate 95% interval of the F1 at each position."""
    question_f1: Mapping[str, float]
    """F1 on each question that repeats, by its text."""
    own_slices: Mapping[str, Spread | None]
    """F1 on each of the user's own slices."""
    sweep: Sweep | None

    gain: Gain | None
    """Over the baseline of its settings. With inference plugins alone, over the models that they ran on."""
    inference_change: float | None
    """The F1 that its inference plugins add to the models that they ran on. None if it has no such plugin."""
    inference_gain: Gain | None
    """That change with its interval, which needs a row of the table that has those very models."""
    gap_closed: float | None
    """How much of the gap between the baseline and the control it makes up, in percent."""
    leads: bool
    """Whether it is within noise of the best row, and clearly above the baseline (or else the worst row)."""

    @property
    def seeds(self) -> int:
        return len(self.runs)

    @property
    def needs_training(self) -> bool:
        return any(plugin.needs_training for plugin in self.plugins)

    @property
    def full_label(self) -> str:
        """Return the label with the varied values, for where those have no columns."""
        return with_values(self.label, self.varied)

    @property
    def title(self) -> str:
        """Spell out the plugins' names. The text is blank if it would only repeat them."""
        if all(plugin.title == plugin.name for plugin in self.plugins):
            return ""
        training_first = sorted(self.plugins, key=lambda plugin: not plugin.needs_training)
        return " + ".join(plugin.title for plugin in training_first)


@dataclass(frozen=True, kw_only=True)
class Table:
    """The methods that were trained on one subset, best first."""

    title: str
    subset: str
    """The sentence that holds the training answers, or "all", or `UNKNOWN_SUBSET`."""
    share: float | None
    """The share of the training answers that lie in that sentence. None if all do."""
    train_size: int
    rows: Sequence[Row]
    main_rows: Sequence[Row]
    """All rows, unless a setting was varied. Then those with the settings that the most runs have."""
    baseline: Row | None
    """The main row without plugins."""
    control: Row | None
    """The row that differs from the baseline only in that it was trained on unfiltered questions."""
    is_selection: bool = False
    """Whether the user chose its rows."""


@dataclass(frozen=True)
class DataSet:
    """A board's evaluation set, or the source from which its training subsets were drawn."""

    name: str
    """The results' name for an evaluation set. For training data it is `source`."""
    title: str
    """What the results' notes call it, or else `name`."""
    source: str
    """The name of its file, or its name on the Hub."""
    sha256: str
    is_public: bool | None
    """Whether anyone can get it. None if no note says."""


@dataclass(frozen=True, kw_only=True)
class Board:
    """The runs that can be compared: those with one model, training source, recipe and evaluation set."""

    models: Mapping[str, str | None]
    """The revision of each. Trained runs share one model, unless a grid varied it."""
    recipe: Mapping[str, Any]
    varied: Sequence[str]
    """The settings and options that a grid varied. Rows may differ in these, and `recipe` lacks them."""
    training: DataSet | None
    """None for models that were only evaluated."""
    training_key: str
    """Equal for the boards that share their model, training source and recipe."""
    ranks_orders: bool
    """Whether its rows are orders of documents, in a table for each language model."""

    test: DataSet
    eval_questions: int
    scorer: str
    has_documents: bool
    """Whether the questions come with lists of documents."""
    asks_fields: bool
    """Whether the questions repeat, and training chose no sentence. Scores by sentence then say little."""
    unit: str
    """What a position counts: "sentence" or "rank"."""
    all_seen: bool
    """Whether the models were trained or calibrated on the evaluation set."""
    least_margin: float
    """The least half-width of an interval over this set's passages."""

    tables: Sequence[Table]

    @property
    def model_title(self) -> str:
        """Name the models as headings do."""
        return " and ".join(short_name(model) for model in self.models)

    @property
    def rows(self) -> list[Row]:
        return [row for table in self.tables for row in table.rows]


def short_name(path: str) -> str:
    """Return a model's or a data set's name without its publisher or its folder."""
    return PurePath(path).name


def value_text(value: object) -> str:
    """Write a setting's or an option's value. 2 and 2.0 give one text, as JSON tools swap them."""
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def with_values(label: str, values: Mapping[str, Any]) -> str:
    """Add varied values to a label, as in "lm with lr=0.001"."""
    given = [f"{name}={value_text(value)}" for name, value in values.items() if value is not None]
    return f"{label} with {' '.join(given)}" if given else label


def training_title(
    subset: str, sizes: Sequence[int], share: float | None = None, unit: str = "sentence"
) -> str:
    """Describe a training set, as the title of its table. `sizes` rise, if a grid varied them."""
    if subset == UNKNOWN_SUBSET:
        return "Evaluated models, whose training may differ"
    if subset == "all":
        where = "unfiltered"
    elif share is None:
        where = f"answered in {unit} {subset}"
    else:
        where = f"{100 * share:g}% of them answered in {unit} {subset}"
    size = f"{sizes[0]:,} to {sizes[-1]:,}" if len(sizes) > 1 else f"{sizes[0]:,}"
    return f"Trained on {size} questions, {where}"
