"""Warning of replies that went wrong, and stopping when too many of them hold no answer."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable

from debiasqa._data.example import Example
from debiasqa._readers.reader import Answer, Reply
from debiasqa._util.errors import RepliesFailed, some

_MOST_FAILED = 0.05
_REMEDIES = {
    "refused": "The model or its content filter declines them, so use another model or `prompt`.",
    "empty": "The model says nothing, or nothing after its thinking, so check the model and its prompt.",
    "aborted": "The server gave up on them, so check its log and try again.",
    "cut": "Raise `max_answer`, as a reasoning model needs, or set it below 256 to score how a reply begins.",
    "too long": "Give the model fewer or shorter documents or a larger context, or lower `max_answer`.",
}

_log = logging.getLogger("debiasqa")

Outcomes = Iterable[tuple[Example, Reply | Answer]]


def stop_if_many_failed(outcomes: Outcomes, total: int) -> None:
    """Raise if the failures among these are more than a few percent of `total` replies."""
    # The audit also asks with no documents, to which silence is a fair reply.
    failed = [(example, reply) for example, reply in outcomes if reply.failed and example.documents != ()]
    if len(failed) <= _MOST_FAILED * total:
        return
    faults = Counter(str(reply.fault) for _, reply in failed).most_common()
    counts = ", ".join(f"{count:,} {fault}" for fault, count in faults)
    commonest, _ = faults[0]
    remedy = _REMEDIES[commonest]
    if total == 1:
        raise RepliesFailed(f"The reply failed ({commonest}). {remedy}")
    raise RepliesFailed(
        f"At least {len(failed):,} of {total:,} replies failed ({counts}), which is more than "
        f"{_MOST_FAILED:.0%}. {remedy} Questions: {_ids(example for example, _ in failed)}"
    )


def warn_of_faults(replies: dict[Example, Reply]) -> None:
    """Log one warning for each kind of failure, and one for the replies that were cut but still count."""
    for fault, remedy in _REMEDIES.items():
        failed = [example for example, reply in replies.items() if reply.failed and reply.fault == fault]
        if failed:
            count = f"{len(failed):,} of {len(replies):,}"
            message = "%s replies failed (%s), and are never right. %s Questions: %s"
            _log.warning(message, count, fault, remedy, _ids(failed))
    cut = [example for example, reply in replies.items() if reply.fault and not reply.failed]
    if cut:
        count = f"{len(cut):,} of {len(replies):,}"
        message = "%s replies reached `max_answer`, and count as far as they go. Questions: %s"
        _log.warning(message, count, _ids(cut))


def _ids(examples: Iterable[Example]) -> str:
    """List the first few distinct ids, for a message."""
    return some(list(dict.fromkeys(example.id for example in examples)))
