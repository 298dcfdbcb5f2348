"""Deciding which runs share a board, and in which order the boards come."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence, Set
from pathlib import Path

from debiasqa._leaderboard.copies import in_one_order
from debiasqa._leaderboard.entries import Entry, grouped, varied_names
from debiasqa._leaderboard.rows import short_name
from debiasqa._util.errors import DebiasQAError, choices
from debiasqa._util.files import expanded


def group_boards(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Group the runs that can be compared. Runs may differ in a setting that one of their board varied."""
    varied = set(varied_names(entries))
    groups = list(grouped(entries, lambda entry: _board_key(entry, varied)).values())
    if len(groups) == 1:
        return [in_one_order(entries)]
    # A group may hold no run that varied some setting, and must then be split by that setting too.
    return [board for group in groups for board in group_boards(group)]


def order_boards(boards: Sequence[list[Entry]], leads: Sequence[str]) -> list[list[Entry]]:
    """Sort the boards. Those of the first of `leads` come first, then those of the second, and so on."""
    entries = [entry for board in boards for entry in board]
    leading = [_paths_of_lead(lead, entries) for lead in leads]

    def lead_order(board: list[Entry]) -> list[bool]:
        return [paths.isdisjoint(entry.path for entry in board) for paths in leading]

    return sorted(sorted(boards, key=_default_order), key=lead_order)


def training_key(entry: Entry, varied: Set[str]) -> str:
    """Return what the runs that were trained alike share: the model, the training source and the recipe."""
    model = entry.result.model
    settings = {"model": [model.name, model.revision or model.sha256], **entry.recipe}
    return json.dumps([_without(settings, varied), entry.train_hash])


def _board_key(entry: Entry, varied: Set[str]) -> str:
    """Return what the runs of one board share.

    Scores on a set that the model was trained on are never ranked against test scores.
    """
    made = training_key(entry, varied) if entry.train else _without(entry.recipe, varied)
    return json.dumps([made, entry.eval_hash, entry.scorer, entry.data.all_seen])


def _without(settings: Mapping[str, object], names: Set[str]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if name not in names}


def _default_order(board: Sequence[Entry]) -> tuple[bool, bool, int, str, str]:
    """Put test scores before other scores, trained models before evaluated ones, and larger boards first."""
    first = board[0]
    return first.data.all_seen, first.train is None, -len(board), first.name, _board_key(first, set())


def _paths_of_lead(lead: str, entries: Sequence[Entry]) -> set[Path]:
    """Find the results of a model, by its full or its short name, or else those in a folder."""
    paths = {entry.path for entry in entries if lead in (entry.model, short_name(entry.model))}
    if not paths:
        folder = expanded(lead).resolve()
        paths = {entry.path for entry in entries if entry.path.resolve().is_relative_to(folder)}
    if not paths:
        models = {entry.model for entry in entries} | {short_name(entry.model) for entry in entries}
        raise DebiasQAError(
            f"`lead` names the model or folder '{lead}', which has no result. {choices(lead, models)}"
        )
    return paths
