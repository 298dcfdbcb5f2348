"""What a plugin may ask of a new teacher. `run` and `plugins check` both go by this."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from debiasqa._model.seeds import seeded
from debiasqa._plugins import registry
from debiasqa._plugins.specs import name_of
from debiasqa._plugins.stack import PluginStack, names
from debiasqa._store.settings import RunSettings
from debiasqa._util.errors import DebiasQAError, choices

_SETTINGS = {"epochs", "batch_size", "lr", "warmup", "weight_decay", "max_grad_norm", "seed"}
"""The settings of training that a plugin may change for its teacher."""
_ABOUT_PLUGINS = {"plugins", "options"}

_TRAIN_IT_APART = "Train that model with `debiasqa run`, and pass its folder, as in run.teacher(folder)."


def teacher_settings(run: RunSettings, changes: Mapping[str, Any]) -> RunSettings:
    """Return the run's settings with a plugin's `changes`. The run's own plugins are left out."""
    known = _SETTINGS | _ABOUT_PLUGINS
    unknown = sorted(changes.keys() - known)
    if unknown:
        raise DebiasQAError(f"A teacher has no setting '{unknown[0]}'. {choices(unknown[0], known)}")
    checked = RunSettings.layered(changes)
    return run.model_copy(update={name: getattr(checked, name) for name in {*changes, *_ABOUT_PLUGINS}})


def teacher_plugins(settings: RunSettings) -> PluginStack:
    """Load a teacher's plugins as a run would. Refuse any whose work begins after training."""
    options = registry.options_by_plugin(settings.options, settings.plugins)
    with seeded(settings.seed):
        stack = PluginStack(
            registry.load(spec, options[name_of(spec)], forms=settings.forms) for spec in settings.plugins
        )
    for member in stack.members:
        if not member.role.trains:
            cause = "acts only in prediction"
        elif member.calibration() or member.tuning() or "measure" in member.hooks:
            cause = "must be calibrated after training"
        else:
            continue
        raise DebiasQAError(
            f"A teacher cannot be trained with plugin '{member.name}', which {cause}. {_TRAIN_IT_APART}"
        )
    return stack


def nested_teacher(stack: PluginStack) -> DebiasQAError:
    """Make the error for a teacher whose own plugins ask for a teacher to be trained, which might not end."""
    return DebiasQAError(
        f"A teacher cannot be trained with {names(stack.members)}: that asks for another teacher to be "
        f"trained. {_TRAIN_IT_APART}"
    )
