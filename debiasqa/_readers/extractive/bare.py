"""A run's `model` folder on its own: what it lacks, and when it may answer all the same."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from debiasqa._model.pretrained import Pretrained
from debiasqa._plugins.record import PluginRecord
from debiasqa._readers.postprocessor import NEUTRAL_THRESHOLD, holds_for_any_plugins
from debiasqa._store.folder import RunFolder
from debiasqa._store.migrate import migrate_needs, result_beside
from debiasqa._store.published import MARK
from debiasqa._store.settings import ScoringSettings, Settings, Use
from debiasqa._util.errors import DebiasQAError

# These words are stored in each model's config.json.
_PLUGIN = "plugin '"
_THRESHOLD = "null threshold"
_THRESHOLD_OF_0 = "null threshold of 0"
_CONFIDENCE = "confidence"


def needs(
    plugins: Iterable[PluginRecord],
    config: Mapping[str, Any],
    *,
    threshold: float | None,
    chooses_threshold: bool = False,
    confidence: bool = False,
) -> list[str]:
    """List what a model answers with that its own files do not hold."""
    needed = [f"{_PLUGIN}{plugin.name}'" for plugin in plugins if plugin.role.predicts]
    if chooses_threshold or not holds_for_any_plugins(threshold):
        needed.append(_THRESHOLD)
    elif threshold is not None:
        needed.append(_THRESHOLD_OF_0)
    if confidence:
        needed.append(_CONFIDENCE)
    for name in ScoringSettings.named(Use.INHERITED):
        default = ScoringSettings.model_fields[name].default
        # Answering reads a question whole, whatever limit training had, and is told which fields to ask for.
        if name not in ("max_question", "fields") and config.get(name) not in (None, default):
            needed.append(f"{name} of {config[name]}")
    return needed


def needs_of(pretrained: Pretrained, folder: RunFolder) -> list[str] | None:
    """Find what the run that saved these weights answered with, or return None if no run saved them."""
    if hasattr(pretrained.model.config, MARK):
        return migrate_needs(pretrained.needs)
    path = result_beside(folder.path)
    if path is None:
        return None
    try:
        result = RunFolder(path.parent).read_result()
    except DebiasQAError:  # Another program's file of that name.
        return None
    return needs(result.plugins, {}, threshold=result.null_threshold)


def default_threshold_of(pretrained: Pretrained, folder: RunFolder) -> float | None:
    """Return the null threshold for weights that come without one, or None if they never say "no answer"."""
    if not pretrained.trained:
        return None
    needed = needs_of(pretrained, folder)
    is_foreign = needed is None
    had_threshold = needed is not None and (_THRESHOLD in needed or _THRESHOLD_OF_0 in needed)
    return NEUTRAL_THRESHOLD if is_foreign or had_threshold else None


def refuse_if_lacking(name: str, needed: Sequence[str], settings: Settings) -> None:
    """Stop a model that would answer otherwise than its run, unless the caller chose each such part."""
    wants_weights_alone = "plugins" in settings.model_fields_set and not settings.plugins
    lacking = [need for need in needed if _is_lacking(need, settings)]
    if lacking and not wants_weights_alone:
        raise DebiasQAError(
            f"{name} is a run's model alone, so it lacks that run's {', '.join(lacking)}. Open the run's "
            "folder, or make one folder with everything: `debiasqa publish RUN --out DIR`. "
            "To answer with the weights alone, pass `plugins='none'`."
        )


def _is_lacking(need: str, settings: Settings) -> bool:
    """Tell whether the settings leave open a part that the run answered with."""
    if need.startswith(_PLUGIN):
        return "plugins" not in settings.model_fields_set
    if need == _THRESHOLD:
        return settings.null_threshold is None and not getattr(settings, "calibrate", None)
    if need in (_THRESHOLD_OF_0, _CONFIDENCE):  # The first is the default, and the second changes no answer.
        return False
    setting = need.partition(" of ")[0]
    if setting not in type(settings).model_fields:
        return False
    return setting not in settings.model_fields_set
