"""The section of one board: its tables, and the notes on its model, data and options."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from debiasqa._leaderboard.rows import Board, DataSet, Row, Table
from debiasqa._leaderboard.sections.columns import method_columns, order_columns
from debiasqa._leaderboard.sheets import Line, Section, Sheet, name_cell


def board_section(board: Board, key: str) -> Section:
    """Write a board's section. The names of its tables' files start with `key`."""
    sheets = [
        _sheet(board, table, key=f"{key}-{_table_name(board, table, number)}")
        for number, table in enumerate(board.tables, 1)
    ]
    title = f"{board.test.title}: {board.eval_questions:,} questions"
    if board.training is None:
        return Section(title, _evaluation_notes(board), sheets)
    title += f", {board.model_title} trained on {board.training.title}"
    return Section(title, cautions(board), sheets, details=_training_notes(board, board.training))


def cautions(board: Board) -> list[str]:
    """List what a reader must know before trusting the figures of a board of trained models."""
    notes = [_origin(board), *_seen_notes(board)]
    if all(row.seeds == 1 for row in board.rows):
        notes.append("No method here has a second seed, so the intervals leave out the noise between seeds.")
    if any("." not in name for name in board.varied):
        notes.append("Each row is measured against the baseline and the control that have its settings.")
    return notes + _floor_notes(board)


def _origin(board: Board) -> str:
    """Say what the board's models were trained on, and whether an outsider can repeat it."""
    if board.training:
        data = [board.training, board.test]
        origin = f"Training data: {_titled(board.training)}."
    else:
        data = [board.test]
        origin = "Nothing was trained for this board."
    private = [data_set.source for data_set in data if data_set.is_public is False]
    if private:
        verb = "is" if len(private) == 1 else "are"
        return f"{origin} An outsider cannot repeat it, as {' and '.join(private)} {verb} not public."
    if all(data_set.is_public for data_set in data):
        return f"{origin} Its data is public, so an outsider can repeat it."
    return f"{origin} The results do not say whether an outsider can get its data."


def _titled(data_set: DataSet) -> str:
    return data_set.source if data_set.title == data_set.source else f"{data_set.title} ({data_set.source})"


def _evaluation_notes(board: Board) -> list[str]:
    notes = [_origin(board), *_seen_notes(board)]
    notes.append(f"{_scored_on(board)} Settings: {_recipe(board)}.")
    notes += _floor_notes(board)
    if board.ranks_orders:
        notes.append(
            f"The scorer is {board.scorer}, and none keeps the retriever's order. Calls and tokens are for "
            "one question, without any calibration. Faults are the share of calls that were refused, empty, "
            "cut short or too long."
        )
    return notes


def _training_notes(board: Board, training: DataSet) -> list[str]:
    models = [f"{model} at {revision[:8]}" if revision else model for model, revision in board.models.items()]
    devices = sorted({device for row in board.rows for device in row.devices})
    notes = [
        f"Model: {'; '.join(models)}. Recipe: {_recipe(board)}.",
        f"Trained on {training.source} (hash {training.sha256[:8]}). {_scored_on(board)}",
        f"Devices: {'; '.join(devices)}.",
    ]
    return notes + _option_notes(board)


def _recipe(board: Board) -> str:
    """List the recipe's settings, but for those that are off."""
    return ", ".join(
        f"{key} {value}" for key, value in board.recipe.items() if value is not None and value is not False
    )


def _scored_on(board: Board) -> str:
    return f"Scored on {board.test.source} (hash {board.test.sha256[:8]})."


def _seen_notes(board: Board) -> list[str]:
    """Say so if training or calibration used questions of the evaluation set."""
    if board.all_seen:
        return ["These are no test scores: the models were trained or calibrated on this set."]
    left_out = max(row.seen_left_out for row in board.rows)
    if left_out:
        return [f"Not scored: {left_out:,} more questions, which training or calibration used."]
    return []


def _floor_notes(board: Board) -> list[str]:
    """Name the floor of the intervals, if it sets the width of any."""
    floor = board.least_margin
    if any(row.gain and row.gain.passage_margin == floor for row in board.rows):
        return [f"Some intervals here have the least width that this many passages allow, ±{floor:.1f}."]
    return []


def _option_notes(board: Board) -> list[str]:
    """Give the usual value of each option in which rows differ, and the rows that have another value."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in board.rows:
        for key, value in row.options.items():
            if key not in board.varied:
                counts[key][value] += 1
    usual = {key: counts[key].most_common(1)[0][0] for key in sorted(counts) if len(counts[key]) > 1}
    if not usual:
        return []

    sentences = [f"Options, unless said otherwise: {_assignments(usual)}."]
    options_by_label = {row.full_label: row.options for row in board.rows}
    for label, options in sorted(options_by_label.items()):
        unusual = {key: options[key] for key in usual if key in options and options[key] != usual[key]}
        if unusual:
            sentences.append(f"In {label}: {_assignments(unusual)}.")
    return [" ".join(sentences)]


def _assignments(options: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in options.items())


def _sheet(board: Board, table: Table, key: str) -> Sheet:
    choose_columns = order_columns if board.ranks_orders else method_columns
    columns = choose_columns(board, table.rows)

    def line(row: Row, label: str) -> Line:
        return Line(label, [name_cell(row, label), *(cell_of(row) for _, cell_of in columns)])

    title = table.title
    if board.training:
        title = f"{board.model_title} on {board.test.title}. {title}"
    if board.all_seen:  # A table may be shown without its section's notes.
        title += ". No test scores"
    return Sheet(
        key=key,
        title=title,
        headings=["Method", *(heading for heading, _ in columns)],
        lines=[line(row, row.label) for row in table.rows],
        reference=line(table.control, "control") if table.control else None,
        training=table.title,
    )


def _table_name(board: Board, table: Table, number: int) -> str:
    """Tell a table from the others of its board, in its file's name."""
    if board.ranks_orders:
        return str(number)
    subset = table.subset if table.share is None else f"{table.subset}-{table.share:g}"
    return f"{subset}-{table.train_size}"
