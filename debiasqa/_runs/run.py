"""A whole run: train, calibrate, evaluate, save."""

from __future__ import annotations

import logging
import os
import shlex
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from accelerate.utils import set_seed

from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.metrics import scorer_name
from debiasqa._inference.calibration import calibrate, plan_tunings, tuning_size
from debiasqa._inference.reader import System
from debiasqa._inference.sweep import Variant, plan_sweep
from debiasqa._modeling.pretrained import load_pretrained
from debiasqa._plugins.discovery import name_of
from debiasqa._plugins.registry import load, options_by_plugin
from debiasqa._plugins.stack import Stack
from debiasqa._runs.assessment import assess
from debiasqa._runs.folder import RunFolder
from debiasqa._runs.inputs import Inputs, read_for_run, some
from debiasqa._runs.record import make_result, plugin_record, resolved
from debiasqa._runs.result import Result, Training, read_result, read_versioned
from debiasqa._runs.settings import RunSettings, flag
from debiasqa._training.checkpoints import Checkpoints
from debiasqa._training.loop import train
from debiasqa._training.runtime import Runtime

_log = logging.getLogger("debiasqa")

FREE_TO_CHANGE = {"device", "compile", "micro_batch_size", "checkpoint_minutes", "checkpoint_steps"}
"""Settings that say how a run is carried out, and not what it is."""


def run(
    *,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train a model with plugins, calibrate, evaluate and save it. Returns what `result.json` holds.

    `settings` are the flags of `debiasqa run`, with underscores: `plugins="a,b"`, `train="file.json"`,
    `max_train=500`. `--set` is `options={"plugin.option": value}`. They win over the TOML file `config`.
    """
    if resume and out is None:
        raise DebiasQAError("--resume needs the run's folder as --out.")
    chosen = _settings(config, settings, RunFolder(Path(out)) if resume and out is not None else None)
    scorer_name(chosen.language)
    runtime = Runtime.start(chosen.device, chosen.precision, compiled=chosen.compile)
    stack = load_stack(chosen)
    variants = plan_sweep(chosen.sweep, stack)
    folder = RunFolder(Path(out) if out is not None else runtime.on_main(lambda: _new_folder(chosen)))
    runtime.on_main(lambda: folder.check_free(resume=resume))
    inputs = read_for_run(chosen, tuning_size(stack))
    try:
        result = run_in(folder, chosen, stack, inputs, runtime, variants=variants, resume=resume)
    except KeyboardInterrupt as stop:
        if not folder.begun.exists():
            raise
        how = f"debiasqa run --resume --out {shlex.quote(str(folder.path))}"
        raise KeyboardInterrupt(f"{str(stop) or 'Interrupted.'} To continue: {how}") from None
    return result.model_dump(mode="json")


def load_stack(settings: RunSettings) -> Stack:
    options = options_by_plugin(settings.options, settings.plugins)
    set_seed(settings.seed)
    return Stack(load(spec, options[name_of(spec)], forms=settings.forms) for spec in settings.plugins)


def run_in(
    folder: RunFolder,
    settings: RunSettings,
    stack: Stack,
    inputs: Inputs,
    runtime: Runtime,
    *,
    variants: Sequence[Variant] = (),
    resume: bool,
) -> Result:
    """Begin the run in `folder`, or with `resume` do what is left of it."""
    set_seed(settings.seed)  # Again, so that the new span head is the same whatever the plugins drew.
    system = System(load_pretrained(settings.model, trained=False), stack, settings, runtime)
    with folder.claimed(runtime, resume=resume):
        runtime.on_main(
            lambda: folder.begin(settings.model_dump(mode="json"), _identity(settings, system, inputs))
        )
        finished, saved = runtime.on_main(lambda: (folder.result.exists(), folder.checkpoint.exists()))
        if finished:
            _log.info("%s is already finished.", folder.path)
            return runtime.on_main(lambda: read_result(folder.result))
        if saved and not all(runtime.gather(folder.checkpoint.exists())):
            raise DebiasQAError(f"To resume, every machine must see {folder.checkpoint}. Share or copy it.")
        try:
            return _carry_out(settings, system, inputs, variants, folder)
        except DebiasQAError:
            if runtime.is_main:
                folder.abandon()
            raise


def _carry_out(
    settings: RunSettings,
    system: System,
    inputs: Inputs,
    variants: Sequence[Variant],
    folder: RunFolder,
) -> Result:
    assert inputs.train is not None
    tunings = plan_tunings(system.stack)
    uncut = system.training_windows(inputs.train.examples, settings.epochs, settings.seed)
    epochs, left_out = zip(*(windows.for_training() for windows in uncut), strict=True)
    unfit = list(dict.fromkeys(id_ for ids in left_out for id_ in ids))
    if not all(windows.rows["last"].any() for windows in epochs):
        raise DebiasQAError("No training answer fits in a window. Raise --max-length or --max-train.")
    if unfit:
        _log.warning(
            "Not training on %d questions whose answer fits in no window: %s", len(unfit), some(unfit)
        )
    _log.info(
        "Training %s on %s questions, on %s.",
        settings.model,
        f"{len(inputs.train.examples) - len(unfit):,}",
        system.runtime.device_name,
    )
    state = train(system, epochs, settings, Checkpoints(folder.checkpoint))
    calibrated = calibrate(system, system.stack.members, inputs, tunings, settings.language)
    system.runtime.on_main(lambda: folder.save_model(system.pretrained, system.stack.saved_state()))
    [assessment] = assess([(system, variants)], inputs, settings)
    result = make_result(
        settings,
        system,
        assessment,
        inputs=inputs,
        out=folder.path,
        plugins=[plugin_record(member) for member in system.stack.members],
        data={"train": inputs.train.record().model_copy(update={"questions_cut": epochs[0].questions_cut})},
        calibrated=calibrated,
        train_seconds=state.seconds,
        training=Training(
            windows=len(epochs[0]),
            steps=state.step,
            loss=[
                {name: total / len(windows) for name, total in sums.items()}
                for windows, sums in zip(epochs, state.loss_sums, strict=True)
            ],
            answers_in_no_window=unfit,
        ),
    )
    system.runtime.on_main(lambda: folder.finish(result, assessment.predictions, assessment.spans))
    return result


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
    return RunSettings.layered(read_versioned(resumed.begun).get("config", {}), given)


def _identity(settings: RunSettings, system: System, inputs: Inputs) -> dict[str, Any]:
    """All that decides the result. Data counts by its content, so a file may move."""
    config = resolved(settings, system, [plugin_record(member) for member in system.stack.members])
    options: dict[str, Any] = config.pop("options")
    config["precision"] = system.runtime.precision
    identity: dict[str, Any] = {
        flag(name): config[name] for name in config if name not in {*FREE_TO_CHANGE, "train", "eval"}
    }
    for role, selections in (
        ("--train", [inputs.train, inputs.threshold, inputs.tuning]),
        ("--eval", inputs.evals),
    ):
        records = (selection.record() for selection in selections if selection)
        identity[role] = "; ".join(f"{r.questions} questions with hash {r.sha256[:12]}" for r in records)
    return identity | options | {"the model's revision": system.pretrained.revision}


def _new_folder(settings: RunSettings) -> Path:
    label = "+".join(map(name_of, settings.plugins)) or "none"
    return Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{label}-{uuid.uuid4().hex[:4]}"
