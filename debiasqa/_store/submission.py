"""The format of `submission.json`, which says whose method a `bench` cell is.

It is a file of its own, so that a finished cell can be submitted without a change to its result.
"""

from __future__ import annotations

import re
from typing import Annotated

import pydantic
from pydantic import AfterValidator, Field

from debiasqa._store.folder import RunFolder
from debiasqa._store.migrate import FORMAT_VERSION
from debiasqa._store.result import Result, read_record
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import write_json

SUBMISSION = "submission.json"

_LINK = re.compile(r"https?://[a-z0-9][a-z0-9.-]*(:\d+)?([/?#][\w.~:/?#@!$&()*+,;=%-]*)?", re.IGNORECASE)


def is_link(text: str) -> bool:
    """Tell whether a text is an http or https address that names no user and no password."""
    return bool(_LINK.fullmatch(text))


def _checked_link(text: str) -> str:
    if not is_link(text):
        raise ValueError("It must be an http or https address, without a user or a password")
    return text


class Submission(pydantic.BaseModel):
    """What `submission.json` holds."""

    format_version: int = FORMAT_VERSION
    suite: str
    """The name of a bundled suite, or of a suite's file without its path and suffix."""
    grids: list[str] = Field(min_length=1)
    package: str
    version: str
    link: Annotated[str, AfterValidator(_checked_link)]
    """Where the package can be had."""


def write_submission(folder: RunFolder, submission: Submission) -> None:
    """Write the record beside a cell's result."""
    write_json(folder.path / SUBMISSION, submission.model_dump(mode="json"))


def read_submission(folder: RunFolder, result: Result) -> Submission | None:
    """Read a cell's record, if it has one. One for another package than the cell ran is refused."""
    path = folder.path / SUBMISSION
    if not path.exists():
        return None
    submission = read_record(path, Submission)
    ran = {(plugin.package, plugin.version) for plugin in result.plugins if not plugin.is_bundled}
    if ran != {(submission.package, submission.version)}:
        raise DebiasQAError(
            f"{path} names {submission.package} {submission.version}, which is not what the result beside it "
            "ran. Make it again with `debiasqa bench --submit`."
        )
    return submission
