"""Find and remove answer-position bias in extractive question answering.

The public interface is the names in `__all__`, `debiasqa.hookspecs` and `debiasqa.testing`. Anything under
a name that starts with an underscore is private. Names load on first use, so importing this is quick.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from debiasqa._audit import audit
    from debiasqa._bench.bench import bench
    from debiasqa._data.example import Example
    from debiasqa._data.rotation import random_rotation
    from debiasqa._engine.answerer import Answerer, predict
    from debiasqa._engine.evaluate import evaluate
    from debiasqa._engine.run import run
    from debiasqa._errors import DebiasQAError
    from debiasqa._leaderboard.leaderboard import leaderboard
    from debiasqa._modeling.answers import Answer
    from debiasqa._plugins.base import Calibration, Plugin, PluginOptions, Tuning, hookimpl
    from debiasqa._plugins.context import Context, Embedding, ModelInfo
    from debiasqa._plugins.registry import list_plugins
    from debiasqa._plugins.scaffold import new_plugin
    from debiasqa._score import score

__all__ = [
    "Answer",
    "Answerer",
    "Calibration",
    "Context",
    "DebiasQAError",
    "Embedding",
    "Example",
    "ModelInfo",
    "Plugin",
    "PluginOptions",
    "Tuning",
    "audit",
    "bench",
    "evaluate",
    "hookimpl",
    "leaderboard",
    "list_plugins",
    "new_plugin",
    "predict",
    "random_rotation",
    "run",
    "score",
]

_HOMES = {
    "_audit": ("audit",),
    "_bench.bench": ("bench",),
    "_data.example": ("Example",),
    "_data.rotation": ("random_rotation",),
    "_engine.answerer": ("Answerer", "predict"),
    "_engine.evaluate": ("evaluate",),
    "_engine.run": ("run",),
    "_errors": ("DebiasQAError",),
    "_leaderboard.leaderboard": ("leaderboard",),
    "_modeling.answers": ("Answer",),
    "_plugins.base": ("Calibration", "Plugin", "PluginOptions", "Tuning", "hookimpl"),
    "_plugins.context": ("Context", "Embedding", "ModelInfo"),
    "_plugins.registry": ("list_plugins",),
    "_plugins.scaffold": ("new_plugin",),
    "_score": ("score",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
