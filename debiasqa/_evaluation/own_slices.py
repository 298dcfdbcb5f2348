"""Slices that the user defines, by the ids of their questions."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Collection, Mapping, Sequence, Set
from numbers import Integral
from typing import Any, TypeAlias

from debiasqa._data.formats import unpacked
from debiasqa._data.formats.text import decode
from debiasqa._util.errors import DebiasQAError, first_line
from debiasqa._util.files import expanded

OwnSlices: TypeAlias = Mapping[str, Any]
"""The user's slices by name. Each is a list of question ids, or a JSON file that holds one."""

logger = logging.getLogger("debiasqa")


def read_slices(given: OwnSlices | None) -> dict[str, set[str]]:
    """Return the ids in each of the user's slices."""
    slices = {}
    for name, ids in (given or {}).items():
        if isinstance(ids, str | os.PathLike):
            ids = _read_json(ids)
        is_list = isinstance(ids, Collection) and not isinstance(ids, str | Mapping)
        if not is_list or not all(isinstance(id_, str | Integral) for id_ in ids):
            raise DebiasQAError(f"The slice '{name}' must be a list of question ids.")
        slices[name] = {str(id_).strip() for id_ in ids}
    return slices


def _read_json(file: str | os.PathLike[str]) -> Any:
    path = expanded(file)
    try:
        with unpacked(path) as stream, decode(stream, path.name, None) as text:
            return json.load(text)
    except (DebiasQAError, EOFError, OSError, RecursionError, ValueError) as error:
        raise DebiasQAError(f"Cannot read the slice {path} as JSON ({first_line(error)}).") from error


def members(slices: Mapping[str, Set[str]], ids: Sequence[str]) -> dict[str, list[int]]:
    """Return the numbers of each slice's questions. `ids` are those of all the questions, in order."""
    numbers = {}
    for name, slice_ids in slices.items():
        numbers[name] = [number for number, id_ in enumerate(ids) if id_ in slice_ids]
    return numbers


def warn_of_absent(slices: Mapping[str, Set[str]], ids: Set[str]) -> None:
    """Warn of each slice that has ids which are not among the questions."""
    for name, slice_ids in slices.items():
        absent = slice_ids - ids
        if absent:
            logger.warning(
                f"{len(absent):,} of the {len(slice_ids):,} ids of slice '{name}' "
                "are not among the questions."
            )
