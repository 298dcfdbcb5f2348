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
"""By name: a JSON file with a list of ids, or the ids themselves."""


def read_slices(given: OwnSlices | None) -> dict[str, set[str]]:
    slices = {}
    for name, ids in (given or {}).items():
        if isinstance(ids, str | os.PathLike):
            path = expanded(ids)
            try:
                with unpacked(path) as stream, decode(stream, path.name, None) as text:
                    ids = json.load(text)
            except (DebiasQAError, EOFError, OSError, RecursionError, ValueError) as error:
                raise DebiasQAError(f"Cannot read the slice {path} as JSON ({first_line(error)}).") from error
        if (
            isinstance(ids, str | Mapping)
            or not isinstance(ids, Collection)
            or not all(isinstance(id_, str | Integral) for id_ in ids)
        ):
            raise DebiasQAError(f"The slice '{name}' must be a list of question ids.")
        slices[name] = {str(id_).strip() for id_ in ids}
    return slices


def members(slices: Mapping[str, Set[str]], ids: Sequence[str]) -> dict[str, list[int]]:
    """The numbers of each slice's questions."""
    return {name: [number for number, id_ in enumerate(ids) if id_ in some] for name, some in slices.items()}


def warn_of_absent(slices: Mapping[str, Set[str]], ids: Set[str]) -> None:
    for name, some in slices.items():
        if absent := len(some - ids):
            logging.getLogger("debiasqa").warning(
                "%s of the %s ids of slice '%s' are not among the questions.",
                f"{absent:,}",
                f"{len(some):,}",
                name,
            )
