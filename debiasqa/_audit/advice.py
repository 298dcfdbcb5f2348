"""What to do after an audit. The advice for a `biased` verdict ends with a call that runs as printed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from importlib.metadata import distribution
from typing import Any

from debiasqa._audit.commands import AuditCall, free_path, plugins_argument, shell_line, written
from debiasqa._audit.probe import Probe
from debiasqa._audit.verdicts import Level, wants_another_order
from debiasqa._data.fields import as_fields
from debiasqa._evaluation.scripts import check_script, language_of
from debiasqa._plugins.specs import name_of
from debiasqa._readers.function import FunctionModel
from debiasqa._readers.text import TextModel
from debiasqa._store.settings import EvaluateSettings, RunSettings
from debiasqa._util.errors import DebiasQAError

_COST_WITH_A_FIXED_LAYOUT = "In our tests on receipts, a small model lost 1 to 2 F1 on the layout as written."
"""What `rotate` costs where the layout never changes. The figures are those of the suite `receipts`."""

_OWN_PLACES = (
    "This matters only if the layout can change, as with a new template, a longer header or another order "
    f"of lines. If it cannot, there is nothing to gain, and the cure has a cost. {_COST_WITH_A_FIXED_LAYOUT}"
)
_SAME_PLACE = (
    "A model trained on it is likely to learn the position. If your users' answers will lie there too, that "
    "does no harm, and debiasing can lower F1."
)
_ON_THESE_QUESTIONS = "If these questions are your test set, train on others instead"

_OPTIONS_FOR_OWN_PLACES = {"rotate.share": 0.25}
"""On held-out receipts, this share did as well under rotation as the default, and cost less as written."""

_PRIOR_PLUGIN = "lm"
"""The plugin that can train against any shortcut, and against the positions of words."""
_FIXED_ORDER_PLUGIN = "reorder"
_FIXED_ORDERS: dict[str, dict[str, Any]] = {
    "reversed": {"order": "reversed"},
    "shuffled": {"order": "shuffled"},
    "best at both ends": {"order": "ends"},
    "top three": {"order": "same", "top": 3},
}
"""That plugin's options for each order that the audit tries."""
_MEASURED_QUESTIONS = 200
"""The most questions that the recommended plugin for order measures on, unless it is told otherwise."""


def for_data(call: AuditCall, *, own_places: bool = False, lacks_sentences: bool = False) -> str:
    """Advise how to train on skewed data. With `own_places`, each question has a usual place of its own."""
    if not call.shortcut.follows_text:
        return (
            "A model trained on it is likely to learn that. Train against it, and compare the result with a "
            f"run that has no plugin:\n{_training(call)}"
        )
    opening = _OWN_PLACES if own_places else _SAME_PLACE
    if lacks_sentences:
        step = _training(call, plugins=_PRIOR_PLUGIN, options={f"{_PRIOR_PLUGIN}.prior": "word"})
        return (
            f"{opening} The method that did best works on sentences, and most of these passages have no "
            "sentence marks. To use it, correct --language, pass --split lines, or give each row its "
            f"sentence_starts. This method works on the passages as they are:\n{step}"
        )
    step = _training(call, own_places=own_places)
    return f"{opening} `debiasqa plugins list` shows the methods. The one that did best:\n{step}"


def for_lists_alone(call: AuditCall) -> str:
    """Advise auditing a reader, as lists of documents alone show no bias."""
    return written("audit", call.data, model="MODEL", **_audit_keywords(call))


def for_model(call: AuditCall, level: Level, probe: Probe, *, own_places: bool = False) -> str | None:
    """Advise the next step after a model's test, if there is one."""
    if level != "biased":
        return _for_order_without_bias(call, level, probe) if call.shortcut.on_documents else None
    if call.shortcut.on_documents:
        return _for_order(call, probe)
    if not call.shortcut.follows_text:
        return _train_again(call, f"Only training can remove a lean on {call.shortcut.name}.")
    step = _for_position(call, probe, own_places=own_places)
    return f"{_OWN_PLACES}\n{step}" if own_places else step


def _for_position(call: AuditCall, probe: Probe, *, own_places: bool) -> str:
    """Advise the plugin that needs no training where the model can take it, and training otherwise."""
    rereads = _recommended("debiasqa.recommended_for_models")
    if probe.rereading or rereads in call.plugins:
        in_use = probe.rereading.plugin if probe.rereading else rereads
        return _train_again(call, f"'{in_use}' is no cure here.", own_places=own_places)
    plugins = [*call.plugins, rereads]
    if isinstance(call.model, TextModel):
        lead = (
            "Have it read each passage from several sentences, and take a vote. Each question then takes "
            "several calls."
        )
        return _trial(call, lead, plugins, call.options)
    if not _takes_plugins(call):
        lead = f"An export's plugins are fixed. Export its model again with `--plugins {rereads}`, or train."
        return _train_again(call, lead, own_places=own_places)
    if own_places:  # On a fixed layout, rereading costs far more than training does.
        return _train_again(call, "The cure is to train on rotated documents.", own_places=True)
    lead = (
        f"If you can, train it again with `--plugins {_recommended('debiasqa.recommended')}`. If not, add a "
        "plugin that needs no training, in any command."
    )
    return _trial(call, lead, plugins, call.options)


def _for_order(call: AuditCall, probe: Probe) -> str:
    """Advise on a reader that is biased in the test of order."""
    if not (_takes_plugins(call) or isinstance(call.model, TextModel)):
        step = _evaluation(call, probe, rows=free_path("answers", ".csv"))
        return (
            "An export's plugins are fixed, so change the lists in your retriever. This writes each "
            f"question's answer, to show where the present lists mislead it:\n{step}"
        )
    if wants_another_order(probe, call.shortcut, call.arguments.get("max_gap")):
        plugins, options = _without(call, _FIXED_ORDER_PLUGIN)
        for option, value in _FIXED_ORDERS[probe.best_order].items():
            options[f"{_FIXED_ORDER_PLUGIN}.{option}"] = value
        lead = "Change the lists in your retriever, or have a plugin do it."
        return _trial(call, lead, [*plugins, _FIXED_ORDER_PLUGIN], options)
    if probe.rereading:
        return _trial(call, f"Leave '{probe.rereading.plugin}' out.", *_without(call, probe.rereading.plugin))

    measures = _recommended("debiasqa.recommended_for_order")
    plugins, options = _without(call, measures)
    plugins.append(measures)
    if "max_calls" in call.arguments and probe.questions < _MEASURED_QUESTIONS:
        options[f"{measures}.questions"] = probe.questions  # No more than fitted in the audit's budget.
    step = _evaluation(
        call,
        probe,
        plugins=plugins_argument(plugins),
        options=options,
        null_threshold=_threshold_to_repeat(call, plugins, options),
        calibrate=call.data,
        out=free_path("placed"),
    )
    lead = "Have the retriever's best documents put where this reader does best."
    if isinstance(call.model, FunctionModel):  # No folder can hold it.
        lead += ' To answer with that, pass the same `plugins`, and `options=result["config"]["options"]`.'
    return f"{lead} This measures the reader on these questions, so test the result on others:\n{step}"


def _for_order_without_bias(call: AuditCall, level: Level, probe: Probe) -> str | None:
    """Advise a gate for a reader that holds up, and more questions for one that is too close to call."""
    same = {**call.model_keywords(), **_audit_keywords(call), "options": call.options}
    if call.settings and "plugins" in call.settings.model_fields_set:
        same["plugins"] = plugins_argument(call.plugins)
    if level == "fine":
        gate = shell_line("audit", call.data, **same, fail_on="biased")
        return gate and f"To keep it so, run this in CI:\n`{gate}`"
    if "not in the sample" in probe.left_out:
        return written("audit", call.data, **same | {"max_eval": 4 * probe.questions, "max_calls": None})
    return None


def _train_again(call: AuditCall, lead: str, *, own_places: bool = False) -> str:
    """Advise tuning the model against the shortcut, or training a new one where it cannot be tuned."""
    if not _takes_plugins(call):
        step = _training(call, own_places=own_places)
        return f"{lead} This trains a new extractive model. {_ON_THESE_QUESTIONS}:\n{step}"
    tuning: dict[str, Any] = {
        "preset": "adapt",
        **call.model_keywords(),
        "max_answer": call.arguments.get("max_answer"),
    }
    step = _training(call, own_places=own_places, **tuning)
    return f"{lead} This tunes a copy of the model. {_ON_THESE_QUESTIONS}:\n{step}"


def _trial(call: AuditCall, lead: str, plugins: Sequence[str], options: Mapping[str, Any]) -> str:
    """Advise trying the model under other plugins."""
    changed = {"plugins": plugins_argument(plugins), "options": options}
    threshold = _threshold_to_repeat(call, plugins, options)
    if threshold is not None:  # The audit takes no threshold.
        return (
            f"{lead} The model then needs a new null threshold, which `debiasqa evaluate --calibrate` "
            "chooses on held-out questions. This tries the change with the present one:\n"
            + _evaluation(call, None, **changed, null_threshold=threshold)
        )
    keywords = _audit_keywords(call)
    if isinstance(call.model, TextModel):  # With a budget, the audit asks as many questions as fit.
        keywords.setdefault("max_calls", call.model.most_calls)
    step = written("audit", call.data, **call.model_keywords(), **keywords, **changed)
    return f"{lead} Audit it again:\n{step}"


def _training(call: AuditCall, *, own_places: bool = False, **changes: Any) -> str:
    """Write the `run` that trains on the audited data, against its shortcut."""
    method: dict[str, Any] = {"plugins": _recommended("debiasqa.recommended")}
    if own_places:
        method["options"] = _OPTIONS_FOR_OWN_PLACES
    if not call.shortcut.follows_text:
        method = {"plugins": _PRIOR_PLUGIN, "options": {f"{_PRIOR_PLUGIN}.shortcut": call.shortcut.name}}

    left_out = {"model", "max_eval", "max_answer", *RunSettings.for_chat_only()}
    keywords = _keywords_among(call, RunSettings.model_fields.keys() - left_out)
    if call.settings:  # The audit may have had these from its model.
        reading = {"language", "split", "fields"}
        keywords |= call.settings.model_dump(include=reading, exclude_defaults=True, exclude_none=True)
    else:
        keywords |= _language_of_script(call)
    has_unplaced = any(example.answers and not example.spans for example in call.corpus.examples)
    keywords["skip_invalid"] = bool(call.corpus.invalid) or has_unplaced
    return written("run", train=call.data, **method | changes, **keywords)


def _evaluation(call: AuditCall, probe: Probe | None, **changes: Any) -> str:
    """Write an `evaluate` of the model on the audited data, on as many questions as `probe` asked."""
    model = call.model_keywords()
    first = model.pop("model")
    keywords = _keywords_among(call, EvaluateSettings.model_fields.keys() - {"model"})
    if probe and "not in the sample" in probe.left_out:
        keywords["max_eval"] = probe.questions
    keywords["skip_invalid"] = bool(call.corpus.invalid)
    return written("evaluate", first, **model, eval=call.data, **keywords, **changes)


def _audit_keywords(call: AuditCall) -> dict[str, Any]:
    """Return the audit's own keywords, but for its model."""
    keywords = _keywords_among(call, call.arguments.keys() - {"model", "tokenizer"})
    if "max_eval" in keywords and keywords["max_eval"] is None:
        keywords["max_eval"] = len(call.corpus.examples)  # No flag can say None.
    return keywords


def _keywords_among(call: AuditCall, names: Set[str]) -> dict[str, Any]:
    """Return those of the audit's keywords that another command takes. Each field has its question."""
    keywords = {name: value for name, value in call.arguments.items() if name in names}
    if "fields" in keywords:
        keywords["fields"] = call.settings.fields if call.settings else as_fields(keywords["fields"])
    return keywords


def _language_of_script(call: AuditCall) -> dict[str, str]:
    """Return the language that a run would ask for. An audit without a model scores nothing, and does not."""
    examples, arguments = call.corpus.examples, call.arguments
    try:
        check_script(call.corpus.name, examples, arguments.get("language", "en"), arguments.get("scorer"))
    except DebiasQAError:
        codes = Counter(filter(None, (language_of(example.context) for example in examples)))
        return {"language": codes.most_common(1)[0][0]}
    return {}


def _takes_plugins(call: AuditCall) -> bool:
    """Tell whether the model is a torch model, which takes any inference plugin and can be tuned."""
    return call.model is not None and call.model.takes_plugins


def _without(call: AuditCall, name: str) -> tuple[list[str], dict[str, Any]]:
    """Return the model's plugins and their options, less the plugin of this name."""
    plugins = [spec for spec in call.plugins if name_of(spec) != name]
    options = {key: value for key, value in call.options.items() if key.rpartition(".")[0] != name}
    return plugins, options


def _threshold_to_repeat(call: AuditCall, plugins: Sequence[str], options: Mapping[str, Any]) -> float | None:
    """Return the model's saved null threshold, if it must be given again for these plugins to be allowed."""
    if call.model is None or not call.model.takes_plugins:
        return None
    from debiasqa._readers.extractive.model import TorchModel  # It imports torch.

    stack = call.model.plugins(plugins, options)
    try:
        call.model.check_threshold(stack)
    except DebiasQAError:
        assert isinstance(call.model, TorchModel)
        return call.model.null_threshold(stack)
    return None


def _recommended(group: str) -> str:
    """Name the plugins that debiasqa's own package lists in an entry-point group."""
    return ",".join(point.name for point in distribution("debiasqa").entry_points.select(group=group))
