"""The leaderboard as plain data: boards hold tables, and tables hold rows.

Every figure here is computed once, by `ranking`. The pages only choose and format them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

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


@dataclass(frozen=True, eq=False, kw_only=True)
class Row:
    """One method in one table, summed up over its seeds."""

    name: str
    """The method's name in the results."""
    label: str
    """The method's name on the pages."""
    plugin_list: str
    """Its plugins as `--plugins` takes them, or "none"."""
    plugins: Sequence[PluginSummary]
    options: Mapping[str, str]
    seeds: int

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
    position_margins: Mapping[str, float]
    """Half the width of an approximate 95% interval of the F1 at each position."""
    own_slices: Mapping[str, Spread | None]
    """F1 on each of the user's own slices."""
    sweep: Sweep | None

    gain: Gain | None
    """Over the table's baseline."""
    gap_closed: float | None
    """How much of the gap between the baseline and the control it makes up, in percent."""
    leads: bool
    """Whether it is within noise of the best row, and clearly above the baseline (or else the worst row)."""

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
    baseline: Row | None
    """The row without plugins."""
    control: Row | None
    """The row without plugins that was trained on as many unfiltered questions."""


@dataclass(frozen=True)
class TrainingData:
    """The source from which a board's training subsets were drawn."""

    name: str
    sha256: str
    key: str
    """Equal for the boards that share their model, this source and their recipe."""


@dataclass(frozen=True, kw_only=True)
class Board:
    """The runs that can be compared: those with one model, training source, recipe and evaluation set."""

    model: str
    revision: str | None
    recipe: Mapping[str, Any]
    training: TrainingData | None
    """None for models that were only evaluated."""
    ranks_orders: bool
    """Whether its rows are orders of documents, in a table for each language model."""

    eval_set: str
    eval_source: str
    eval_sha256: str
    eval_questions: int
    scorer: str
    has_documents: bool
    """Whether the questions come with lists of documents."""
    unit: str
    """What a position counts: "sentence" or "rank"."""
    all_seen: bool
    """Whether the models were trained or calibrated on the evaluation set."""
    least_margin: float
    """The least half-width of an interval over this set's passages."""

    tables: Sequence[Table]

    @property
    def rows(self) -> list[Row]:
        return [row for table in self.tables for row in table.rows]


def short_name(path: str) -> str:
    """Return a model's or a data set's name without its publisher or its folder."""
    return PurePath(path).name


def training_title(subset: str, train_size: int, share: float | None = None, unit: str = "sentence") -> str:
    """Describe a training set, as the title of its table."""
    if subset == UNKNOWN_SUBSET:
        return "Evaluated models, whose training may differ"
    if subset == "all":
        where = "unfiltered"
    elif share is None:
        where = f"answered in {unit} {subset}"
    else:
        where = f"{100 * share:g}% of them answered in {unit} {subset}"
    return f"Trained on {train_size:,} questions, {where}"
