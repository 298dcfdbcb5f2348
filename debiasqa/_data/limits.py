"""Bounds on what is read. They lie well above real use, and docs/data.md states them."""

from __future__ import annotations

from debiasqa._util.errors import DebiasQAError

MIB = 1 << 20

FILE_BYTES = 4096 * MIB
"""The size of a file that is read row by row, once unpacked."""
DOCUMENT_BYTES = 512 * MIB
"""The size of what must be held in memory at once: a JSON document, a line or a workbook."""
EXPANSION = 300
"""How many times its size a gzip or xlsx file may unpack to, once past `EXPANSION_FLOOR`."""
EXPANSION_FLOOR = 64 * MIB
LINES = 20_000_000
"""The lines in a text file, blank ones included."""
JSON_VALUES = 30_000_000
"""The values in one JSON document or line, estimated by its commas and opening brackets."""
QUESTIONS = 5_000_000
QUESTION_CHARACTERS = 100_000
PASSAGE_CHARACTERS = 2_000_000
SEARCH_STEPS = 100_000_000
"""The characters compared in looking for an answer whose offset is missing or wrong."""
NESTING = 32
"""The lists and objects around a question, or around an answer."""


def check_size(size: int, limit: int) -> None:
    """Refuse a size, in bytes, that is over its limit."""
    if size > limit:
        raise DebiasQAError(f"it holds more than the limit of {limit // MIB:,} MiB. Use a part of the data.")


def check_expansion(packed: int, unpacked: int) -> None:
    """Refuse a compressed file that unpacks to too many times its size."""
    if unpacked > max(EXPANSION_FLOOR, EXPANSION * packed):
        raise DebiasQAError(
            f"it unpacks to more than the limit of {EXPANSION} times its size. "
            "If you trust it, save it as uncompressed CSV or JSON Lines."
        )


def check_count(count: int, limit: int, what: str) -> None:
    """Refuse a count that is over its limit. `what` names the things counted."""
    if count > limit:
        raise DebiasQAError(f"it holds more than the limit of {limit:,} {what}. Use a part of the data.")


def too_deep() -> DebiasQAError:
    """Return the error for data that is nested past the limit."""
    return DebiasQAError(f"it is nested deeper than the limit of {NESTING} levels. Save it as flat rows.")
