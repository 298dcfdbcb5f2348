"""`run`: the whole sequence."""

from __future__ import annotations

import logging
import os
import shlex
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from debiasqa._errors import DebiasQAError, explaining_file_errors
from debiasqa._evaluation.analysis import rows_path, write_rows
from debiasqa._files import output_path
from debiasqa._inference.calibration import plan_tunings, tuning_size
from debiasqa._inference.sweep import plan_sweep
from debiasqa._modeling.source import ModelSource
from debiasqa._plugins.discovery import name_of
from debiasqa._plugins.registry import load, options_by_plugin
from debiasqa._plugins.stack import Stack
from debiasqa._runs.folder import RunFolder
from debiasqa._runs.inputs import read_for_run
from debiasqa._runs.result import Result
from debiasqa._runs.saved import Start, starting_point
from debiasqa._runs.sequence import Finished, Task, carry_out
from debiasqa._runs.settings import FREE_TO_CHANGE, INHERITED, RunSettings
from debiasqa._training.runtime import Runtime
from debiasqa._training.seeds import seeded
from debiasqa._training.trackers import tracker_classes

_log = logging.getLogger("debiasqa")


@explaining_file_errors()
def run(
    *,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    tokenizer: Any = None,
    rows: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train a model with plugins, calibrate, evaluate and save it. Returns what `result.json` holds.

    `settings` are the flags of `debiasqa run`, with underscores: `plugins="a,b"`, `train="file.json"`,
    `max_train=500`. `--set` is `options={"plugin.option": value}`. They win over the TOML file `config`.
    `model` may be a loaded model, with `tokenizer`. A copy of it is trained. Any source may be a
    DataFrame, a Dataset or a list of dicts.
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
    table = rows_path(rows)
    tracker_classes(chosen.track)
    start = Start(loaded, None) if loaded else starting_point(chosen.model, tokenizer)
    if start.run:
        inherited = {
            key: start.run.config.get(key) for key in INHERITED if key not in chosen.model_fields_set
        }
        chosen = chosen.model_copy(update=inherited)
    runtime = Runtime.start(chosen.device, chosen.precision, compiled=chosen.compile)
    stack = load_stack(chosen)
    sweep = plan_sweep(chosen.sweep, stack)
    folder = given or RunFolder(runtime.on_main(lambda: _new_folder(chosen)))
    runtime.on_main(lambda: folder.check_free(resume=resume))
    inputs = read_for_run(chosen, tuning_size(stack))
    if not inputs.threshold and chosen.null_threshold is None:
        chosen = chosen.model_copy(update={"null_threshold": _kept_threshold(start.run, chosen)})
    task = Task(chosen, stack, inputs, stack.members, sweep)
    try:
        [finished] = carry_out([task], start.source, runtime, folder=folder, resume=resume)
    except KeyboardInterrupt as stop:
        if not folder.begun.exists():
            raise
        how = f"debiasqa run --resume --out {shlex.quote(str(folder.path))}"
        raise KeyboardInterrupt(f"{str(stop) or 'Interrupted.'} To continue: {how}") from None
    _warn_if_worse(finished.result)
    return report(finished, table, runtime)


def report(finished: Finished, table: Path | None, runtime: Runtime) -> dict[str, Any]:
    """Write `--rows`, and give the result as JSON holds it."""
    if table and finished.rows:
        runtime.on_main(lambda: write_rows(table, [row for rows in finished.rows.values() for row in rows]))
    elif table:
        _log.warning("--rows has no effect on a finished run. Its rows are in its folder, under questions.")
    return finished.result.model_dump(mode="json")


def _kept_threshold(start: Result | None, settings: RunSettings) -> float | None:
    """The training questions all have answers, so no null threshold can be chosen on them."""
    threshold = (start.without_inference_plugins or start).null_threshold if start else None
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
