"""Logging to accelerate's trackers, such as TensorBoard."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from debiasqa._util.errors import DebiasQAError, choices, first_line

Track = Callable[[Mapping[str, float], int], None]
"""A function that logs named figures at a step."""


def tracker_classes(names: Sequence[str]) -> list[Any]:
    """Find the named trackers. Refuse one that is unknown or not installed."""
    if not names:
        return []
    from accelerate import tracking

    for name in names:
        if name not in tracking.LOGGER_TYPE_TO_CLASS:
            raise DebiasQAError(
                f"There is no tracker '{name}'. {choices(name, tracking.LOGGER_TYPE_TO_CLASS)}"
            )
        if name not in map(str, tracking.get_available_trackers()):
            raise DebiasQAError(f"The tracker '{name}' is not installed. Install its package with pip.")
    return [tracking.LOGGER_TYPE_TO_CLASS[name] for name in names]


@contextmanager
def tracking(names: Sequence[str], folder: Path, config: Mapping[str, Any]) -> Iterator[Track]:
    """Start the trackers, and give a function that logs to them all. Any files go under `folder`."""
    # Trackers take only numbers and text.
    flat_config = {
        key: value if isinstance(value, int | float) else str(value) for key, value in config.items()
    }
    trackers = []
    with ExitStack() as running:
        for kind in tracker_classes(names):
            try:
                tracker = kind("debiasqa", folder) if kind.requires_logging_directory else kind("debiasqa")
                tracker.start()
                running.callback(tracker.finish)
                tracker.store_init_configuration(dict(flat_config))
            except Exception as error:  # Each service raises errors of its own.
                raise DebiasQAError(
                    f"The tracker '{kind.name}' did not start: {first_line(error)}"
                ) from error
            trackers.append(tracker)

        def track(figures: Mapping[str, float], step: int) -> None:
            for tracker in trackers:
                tracker.log(dict(figures), step=step)

        yield track
