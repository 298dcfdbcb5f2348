"""What to do after an audit, mostly as a command that the user can copy.

`flags` are the audit's own arguments, which the next command repeats.
"""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from importlib.metadata import distribution
from typing import Any

from debiasqa._audit.probe import Probe
from debiasqa._audit.verdicts import Level, wants_another_order
from debiasqa._shortcuts.registry import LoadedShortcut

_NEEDS_SENTENCES = (
    " works on sentences, and most of these passages have no sentence marks. "
    "Correct --language, or give each row its sentence_starts, and then run"
)


def for_skewed_data(
    source: str, flags: Mapping[str, Any], shortcut: LoadedShortcut, *, lacks_sentences: bool
) -> str:
    """Advise training with the recommended method."""
    plugins = _recommended("debiasqa.recommended")
    command = _command(["run", "--train", source], {"plugins": plugins, **flags})
    return shortcut.say("data_advice", command=command, caveat=_NEEDS_SENTENCES if lacks_sentences else "")


def for_lists(source: str, flags: Mapping[str, Any]) -> str:
    """Advise auditing a reader, as lists of documents alone show no bias."""
    return _audit_command(source, {"model": "MODEL", **flags})


def for_biased_model(model: str, source: str, flags: Mapping[str, Any], shortcut: LoadedShortcut) -> str:
    """Advise training again, or adding a plugin that needs no training."""
    plugins = ",".join([*flags["plugins"], _recommended("debiasqa.recommended_for_models")])
    command = _command(["audit", source], {"model": model, **flags, "plugins": plugins})
    return shortcut.say("model_advice", command=command, plugins=_recommended("debiasqa.recommended"))


def for_order(
    level: Level,
    probe: Probe,
    model: str,
    source: str | None,
    flags: Mapping[str, Any],
    shortcut: LoadedShortcut,
) -> str | None:
    """Advise the next step after a test of order. `source` is None for a model that only Python can pass."""
    if level == "biased" and wants_another_order(probe, shortcut, flags.get("max_gap")):
        return "Change the lists in your retriever, or with a plugin from `debiasqa plugins list`."
    if level == "biased" and not probe.rereading:
        return shortcut.say("model_advice", command=_calibration_command(model, source, flags))
    if not source:
        return None

    same_audit = {"model": model, **flags, "plugins": ",".join(flags["plugins"])}
    if level == "fine":
        return "To keep it so, run this in CI:\n" + _audit_command(source, same_audit | {"fail_on": "biased"})
    if level == "biased":  # The plugin that reorders does harm.
        return _audit_command(source, same_audit | {"plugins": "none", "options": None})
    if "not in the sample" in probe.left_out:
        return _audit_command(source, same_audit | {"max_eval": 4 * probe.questions, "max_calls": None})
    return None


def _calibration_command(model: str, source: str | None, flags: Mapping[str, Any]) -> str:
    """Write the call that calibrates the recommended plugin for order, in Python if there is no source."""
    plugins = [*flags["plugins"], _recommended("debiasqa.recommended_for_order")]
    if not source:
        return f"debiasqa.evaluate(reader, eval=data, plugins={plugins}, calibrate=other_questions)"
    kept = {name: value for name, value in flags.items() if name not in ("max_gap", "max_calls")}
    added = {"plugins": ",".join(plugins), "calibrate": "OTHER_QUESTIONS", "out": "placed"}
    return _command(["evaluate", model, "--eval", source], kept | added)


def _recommended(group: str) -> str:
    """Name the plugins that debiasqa's own package lists in an entry-point group."""
    return ",".join(point.name for point in distribution("debiasqa").entry_points.select(group=group))


def _audit_command(source: str, flags: Mapping[str, Any]) -> str:
    """Write an `audit` command in backticks."""
    return f"`{_command(['audit', source], flags)}`"


def _command(arguments: list[str], flags: Mapping[str, Any]) -> str:
    """Write a command line. Flags without a value are left out."""
    words = ["debiasqa", *arguments]
    for name, value in flags.items():
        if not value:
            continue
        if name == "options":
            for option, setting in value.items():
                words += ["--set", f"{option}={setting}"]
        elif name == "columns":
            words += ["--columns", ",".join(f"{field}={column}" for field, column in value.items())]
        elif name == "request":
            words += ["--request", json.dumps(value)]
        else:
            words += ["--" + name.replace("_", "-"), str(value)]
    return shlex.join(words)
