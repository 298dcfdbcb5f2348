"""The boundary around the code of plugins and shortcuts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from debiasqa._util.errors import DebiasQAError, first_line, is_out_of_memory


@contextmanager
def blaming(name: str, failure: str, kind: str = "Plugin") -> Iterator[None]:
    """Turn whatever a plugin raises, `sys.exit` included, into an error that names it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, DebiasQAError) or is_out_of_memory(error):
            raise
        raise DebiasQAError(
            f"{kind} '{name}' {failure}: {type(error).__name__}: {first_line(error)}"
        ) from error
