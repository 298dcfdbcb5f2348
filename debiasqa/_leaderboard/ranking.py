"""Building the boards, with their tables and rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from debiasqa._data.example import POSITIONS
from debiasqa._leaderboard.entries import SUBSET_SETTINGS, Entry, grouped, varied_names
from debiasqa._leaderboard.grouping import group_boards, order_boards, training_key
from debiasqa._leaderboard.names import summarize
from debiasqa._leaderboard.noise import least_margin, pooled_seed_margin
from debiasqa._leaderboard.notes import describe_test_set, describe_training_source
from debiasqa._leaderboard.rows import SCORES, UNKNOWN_SUBSET, Board, Calls, Row, Table, training_title
from debiasqa._leaderboard.seeds import Method, group_seeds
from debiasqa._leaderboard.standing import Rivals, Standing

_Controls = Mapping[tuple[int, str], Method]
"""A board's controls, by `_control_key`."""


def rank(entries: Sequence[Entry], leads: Sequence[str] = ()) -> list[Board]:
    """Build the boards. Those of `leads`, which are models or folders, come first."""
    return [_board(board) for board in order_boards(group_boards(entries), leads)]


def _board(entries: Sequence[Entry]) -> Board:
    first = entries[0]
    unit = "rank" if first.recipe.get("shortcut") else "sentence"
    varied = varied_names(entries)
    is_unfiltered = all(entry.subset in ("all", UNKNOWN_SUBSET) for entry in entries)

    by_table = grouped(entries, lambda entry: _table_key(entry, varied))
    methods_by_table = [group_seeds(by_table[key], varied) for key in sorted(by_table)]
    all_methods = [method for methods in methods_by_table for method in methods]
    seed_margin = pooled_seed_margin(all_methods)
    controls = {
        _control_key(method.train_size, method): method
        for method in all_methods
        if method.first.subset == "all" and not method.has_plugins
    }
    return Board(
        models={entry.model: entry.result.model.revision for entry in entries},
        recipe={name: value for name, value in first.recipe.items() if name not in varied},
        varied=varied,
        training=describe_training_source(entries),
        training_key=training_key(first, set(varied)),
        ranks_orders=first.usage is not None,
        test=describe_test_set(entries),
        eval_questions=first.data.questions,
        scorer=first.scorer,
        has_documents=bool(first.data.documents),
        asks_fields=is_unfiltered and any(entry.by_question for entry in entries),
        unit=unit,
        all_seen=first.data.all_seen,
        least_margin=least_margin(first.spans.passages),
        tables=[_table(methods, controls, seed_margin, unit) for methods in methods_by_table],
    )


def _table_key(entry: Entry, varied: Sequence[str]) -> tuple[str, float, int, str]:
    """Return what the runs of one table share. Sorted by it, a subset's most skewed table comes first."""
    share = 1 if entry.share is None else entry.share
    max_train = 0 if "max_train" in varied else entry.max_train or 0
    language_model = entry.model if entry.usage else ""
    return entry.subset, -share, max_train, language_model


def _control_key(train_size: int, method: Method) -> tuple[int, str]:
    """Return what a method shares with its control: the number of training questions, and the recipe."""
    recipe = {name: value for name, value in method.settings.items() if name not in SUBSET_SETTINGS}
    return train_size, str(recipe)


def _table(methods: Sequence[Method], controls: _Controls, seed_margin: float, unit: str) -> Table:
    """Rank the methods of one table, and measure each against those with its settings."""
    methods = sorted(methods, key=lambda method: (-round(method.f1, 6), method.label))
    first = methods[0].first
    groups = _rivals(methods, controls, seed_margin)
    rows = {method: _row(method, group.standing(method)) for group in groups for method in group.methods}
    main = max(groups, key=lambda group: sum(len(method.entries) for method in group.methods))

    sizes = sorted({_train_size(group.methods) for group in groups})
    if first.usage:
        title = f"Answered by {first.model}"
    else:
        title = training_title(first.subset, sizes, first.share, unit)
    return Table(
        title=title,
        subset=first.subset,
        share=first.share,
        train_size=sizes[-1],
        rows=[rows[method] for method in methods],
        main_rows=[rows[method] for method in main.methods],
        baseline=rows[main.baseline] if main.baseline else None,
        control=_row(main.control, main.standing(main.control)) if main.control else None,
    )


def _rivals(methods: Sequence[Method], controls: _Controls, seed_margin: float) -> list[Rivals]:
    """Group a table's methods by the values of its varied settings. Without any, there is one group."""
    by_settings = defaultdict(list)
    for method in methods:
        by_settings[str(method.settings)].append(method)

    groups = []
    for alike in by_settings.values():
        control = None
        if alike[0].first.subset != "all":
            control = controls.get(_control_key(_train_size(alike), alike[0]))
        groups.append(Rivals(alike, control, seed_margin))
    return groups


def _train_size(methods: Sequence[Method]) -> int:
    """Count the training questions, with any that a plugin held out to tune an option."""
    return max(method.train_size for method in methods)


def _row(method: Method, standing: Standing) -> Row:
    first, entries = method.first, method.entries
    scored = [*SCORES, ("all", "strict"), *((position, "f1") for position in POSITIONS)]
    calls = None
    if first.usage:
        calls = Calls(first.usage.calls, first.usage.tokens, faults=sum(first.usage.faults.values()))
    return Row(
        name=method.name,
        label=method.label,
        varied=method.varied,
        plugin_list=first.plugin_list,
        plugins=[summarize(plugin) for plugin in first.result.plugins],
        options=first.options,
        runs=entries,
        credit=next((entry.credit for entry in entries if entry.credit), None),
        model=first.model,
        eval_set=first.name,
        train_size=first.train.questions if first.train else None,
        train_seconds=fmean(entry.train_seconds for entry in entries),
        devices=sorted({f"{entry.result.device}, {entry.result.precision}" for entry in entries}),
        calls=calls,
        saw_eval_inputs=any(entry.result.saw_eval_inputs for entry in entries),
        seen_left_out=max(entry.data.seen_left_out for entry in entries),
        f1=method.f1,
        f1_margin=method.f1_margin,
        scores={(part, metric): method.score(part, metric) for part, metric in scored},
        needs_strict=any(entry.needs_strict for entry in entries),
        position_margins={position: method.position_margin(position) for position in POSITIONS},
        question_f1=method.question_f1(),
        own_slices={name: method.own_slice(name) for name in first.own_slices},
        sweep=method.sweep(),
        gain=standing.gain,
        inference_change=method.inference_change,
        inference_gain=standing.inference_gain,
        gap_closed=standing.gap_closed,
        leads=standing.leads,
    )
