"""`run`: the whole sequence."""

from __future__ import annotations

import logging
import os
import shlex
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from debiasqa._api.keywords import RunKeywords
from debiasqa._model.runtime import Runtime
from debiasqa._model.sweep import plan_sweep
from debiasqa._plugins.discovery import name_of
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.postprocessor import holds_for_any_plugins
from debiasqa._runner.calibration import tuning_size
from debiasqa._runner.inputs import read_for_run
from debiasqa._runner.sequence import Task, execute, load_stack
from debiasqa._store.folder import RunFolder, output_path, rows_path
from debiasqa._store.identity import plugin_defaults
from debiasqa._store.result import Result, Saved
from debiasqa._store.settings import RunSettings, Use
from debiasqa._training.trackers import tracker_classes
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.hub import Loading
from debiasqa._util.validation import public

_log = logging.getLogger("debiasqa")


@public
def run(
    *,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    tokenizer: Any = None,
    rows: str | os.PathLike[str] | None = None,
    **settings: Unpack[RunKeywords],
) -> dict[str, Any]:
    """Train a model with plugins, calibrate, evaluate and save it. Returns what `result.json` holds.

    `settings` are the flags of `debiasqa run`, with underscores: `plugins="a,b"`, `train="file.json"`,
    `max_train=500`. `--set` is `options={"plugin.option": value}`. They win over the TOML file `config`.
    `model` may be a loaded model, with `tokenizer`. A copy of it is trained. Any source may be a
    DataFrame, a Dataset or a list of dicts.
    """
    if resume and out is None:
        raise DebiasQAError("`resume=True` needs the run's folder as `out`.")
    named = None if out is None else RunFolder(output_path(out))
    model = settings.get("model")
    loaded = None if isinstance(model, str | os.PathLike | None) else TorchModel(model, tokenizer)
    resolved = _settings(
        config, {**settings, "model": loaded.name if loaded else model}, named if resume else None
    )
    table = rows_path(rows)
    resolved.check_trainable()
    tracker_classes(resolved.track)
    begun = named.read_manifest() if resume and named and named.manifest.exists() else None
    # A run that has begun goes on from the same weights, whatever was uploaded to the Hub since.
    commit = begun.identity.get("the model's revision") if begun else None
    start = loaded or TorchModel(resolved.model, tokenizer, Loading(commit=commit))
    inherited = {k: v for k, v in start.inherited(RunSettings).items() if k not in resolved.model_fields_set}
    resolved = resolved.model_copy(update=inherited)
    runtime = Runtime.start(resolved.device, resolved.precision, compiled=resolved.compile)
    if begun and resolved.max_question is None:
        # A run that began with a limit on its questions keeps it.
        resolved = resolved.model_copy(update={"max_question": begun.config.get("max_question")})
    # A release may change a plugin's defaults. A run that has begun keeps those that it began with.
    stack = load_stack(resolved, plugin_defaults(begun.identity) if begun else None)
    sweep = plan_sweep(resolved.sweep, stack)
    folder = named or RunFolder(runtime.on_main(lambda: _new_folder(resolved)))
    runtime.on_main(lambda: folder.check_free(resume=resume))
    # A run that has begun keeps its scorer, even one that does not suit its text.
    reading = resolved.model_copy(update={"scorer": resolved.scorer_name}) if begun else resolved
    inputs = read_for_run(reading, tuning_size(stack))
    if not inputs.threshold and resolved.null_threshold is None:
        kept = _kept_threshold(start.result, resolved)
        if stack.inference and not holds_for_any_plugins(kept) and not begun:
            raise DebiasQAError(
                f"The null threshold of {start.name} was not chosen for plugin '{stack.inference[0].name}', "
                "and no training question is unanswerable, so no other can be. Add some that are, or pass "
                "`null_threshold`."
            )
        resolved = resolved.model_copy(update={"null_threshold": kept})
    task = Task(resolved, inputs, stack, stack.members, sweep)
    try:
        [finished] = execute(
            [task], start.with_plugins(PluginStack()), runtime, folder=folder, train=True, resume=resume
        )
    except KeyboardInterrupt as stop:
        if not folder.manifest.exists():
            raise
        how = f"debiasqa run --resume --out {shlex.quote(str(folder.path))}"
        raise KeyboardInterrupt(f"{str(stop) or 'Interrupted.'} To continue: {how}") from None
    _warn_if_worse(finished.result)
    return finished.report(table, runtime)


def _kept_threshold(start: Saved | None, settings: RunSettings) -> float | None:
    """The training questions all have answers, so no null threshold can be chosen on them."""
    threshold = start.plain.null_threshold if start else None
    if threshold is not None or settings.preset == "adapt":
        _log.warning(
            'Every training question has an answer, so tuning weakens any skill at saying "no answer". %s',
            "If you need that, add unanswerable ones."
            if threshold is None
            else "Its null threshold is kept.",
        )
    return threshold


def _warn_if_worse(result: Result) -> None:
    for name, scores in result.starting_model.scores.items() if result.starting_model else ():
        if (before := scores["all"]["f1"]) > (after := result.scores[name]["all"]["f1"]):
            _log.warning("Tuning made the model worse on %s: F1 fell from %.2f to %.2f.", name, before, after)


def _settings(
    file: str | os.PathLike[str] | None, given: Mapping[str, Any], resumed: RunFolder | None
) -> RunSettings:
    """A bare `--resume` takes its settings from the folder. Otherwise they must be given again in full."""
    bare = file is None and all(
        value is None or name in RunSettings.named(Use.EXECUTION) for name, value in given.items()
    )
    if not (resumed and bare):
        return RunSettings.resolve(file, given)
    if not resumed.manifest.exists():
        raise DebiasQAError(
            f"{resumed.path} holds no run to resume. Check `out`, or give the run's settings."
        )
    return RunSettings.layered(resumed.read_manifest().config, given)


def _new_folder(settings: RunSettings) -> Path:
    label = "+".join(map(name_of, settings.plugins)) or "none"
    return output_path(Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{label}-{uuid.uuid4().hex[:4]}"))
