"""`run`: the whole sequence."""

from __future__ import annotations

import os
import shlex
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from debiasqa._errors import DebiasQAError, explaining_file_errors
from debiasqa._files import output_path
from debiasqa._inference.calibration import plan_tunings, tuning_size
from debiasqa._inference.sweep import plan_sweep
from debiasqa._modeling.source import ModelSource
from debiasqa._plugins.discovery import name_of
from debiasqa._plugins.registry import load, options_by_plugin
from debiasqa._plugins.stack import Stack
from debiasqa._runs.folder import RunFolder
from debiasqa._runs.inputs import read_for_run
from debiasqa._runs.sequence import Task, carry_out
from debiasqa._runs.settings import FREE_TO_CHANGE, RunSettings
from debiasqa._training.runtime import Runtime
from debiasqa._training.seeds import seeded


@explaining_file_errors()
def run(
    *,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    tokenizer: Any = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train a model with plugins, calibrate, evaluate and save it. Returns what `result.json` holds.

    `settings` are the flags of `debiasqa run`, with underscores: `plugins="a,b"`, `train="file.json"`,
    `max_train=500`. `--set` is `options={"plugin.option": value}`. They win over the TOML file `config`.
    `model` may be a loaded model, with `tokenizer`. A copy of it is trained.
    """
    if resume and out is None:
        raise DebiasQAError("--resume needs the run's folder as --out.")
    given = None if out is None else RunFolder(output_path(out))
    loaded = (
        None
        if isinstance(settings.get("model"), str | os.PathLike | None)
        else ModelSource(settings["model"], tokenizer)
    )
    chosen = _settings(
        config, settings | ({"model": loaded.name} if loaded else {}), given if resume else None
    )
    runtime = Runtime.start(chosen.device, chosen.precision, compiled=chosen.compile)
    stack = load_stack(chosen)
    sweep = plan_sweep(chosen.sweep, stack)
    folder = given or RunFolder(runtime.on_main(lambda: _new_folder(chosen)))
    runtime.on_main(lambda: folder.check_free(resume=resume))
    task = Task(chosen, stack, read_for_run(chosen, tuning_size(stack)), stack.members, sweep)
    try:
        [finished] = carry_out(
            [task], loaded or ModelSource(chosen.model, tokenizer), runtime, folder=folder, resume=resume
        )
    except KeyboardInterrupt as stop:
        if not folder.begun.exists():
            raise
        how = f"debiasqa run --resume --out {shlex.quote(str(folder.path))}"
        raise KeyboardInterrupt(f"{str(stop) or 'Interrupted.'} To continue: {how}") from None
    return finished.result.model_dump(mode="json")


def load_stack(settings: RunSettings) -> Stack:
    options = options_by_plugin(settings.options, settings.plugins)
    with seeded(settings.seed):
        stack = Stack(load(spec, options[name_of(spec)], forms=settings.forms) for spec in settings.plugins)
        plan_tunings(stack)  # So that one which cannot work is refused before training.
    return stack


def _settings(
    file: str | os.PathLike[str] | None, given: Mapping[str, Any], resumed: RunFolder | None
) -> RunSettings:
    """A bare `--resume` takes its settings from the folder. Otherwise they must be given again in full."""
    bare = file is None and all(value is None or name in FREE_TO_CHANGE for name, value in given.items())
    if not (resumed and bare):
        return RunSettings.resolve(file, given)
    if not resumed.begun.exists():
        raise DebiasQAError(
            f"{resumed.path} holds no run to resume. Check --out, or give the run's settings."
        )
    return RunSettings.layered(resumed.read_begun().config, given)


def _new_folder(settings: RunSettings) -> Path:
    label = "+".join(map(name_of, settings.plugins)) or "none"
    return output_path(Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{label}-{uuid.uuid4().hex[:4]}"))
