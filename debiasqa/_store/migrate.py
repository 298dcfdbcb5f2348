"""Bringing what any release stored up to today's format. No other module knows of other formats.

A document is migrated in memory, each time that it is read. Its file is never rewritten.

| Format | Written by | Changed in the next |
|---|---|---|
| 1 | Versions 0.1.0 to 0.4.0, which added keys as they went | Identities have fields. Cells hold no path |
| 2 | Version 0.5.0 | |

To change the format, raise `FORMAT_VERSION`, and add a step to `migrate` that starts from the last one.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from debiasqa._plugins.role import role_of
from debiasqa._store.identity import (
    Dependency,
    Identity,
    PluginIdentity,
    digest,
    model_hashes,
    public_name,
)
from debiasqa._store.private_paths import hide_option_paths
from debiasqa._store.settings import RunSettings, ScoringSettings

FORMAT_VERSION = 2

Document = dict[str, Any]

_FORMER_DEFAULTS = {"max_question": 64}
"""The defaults of versions 0.1.0 to 0.4.0, where today's differ."""
_FIRST_BUNDLED = ("bp", "cfeqa", "er", "lm", "rotate", "rp")
"""The plugins that came with version 0.1.0, whose identities at first said nothing of any plugin's code."""
_UNSUMMED_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
"""Format 1 always wrote these files of a model, but for long kept no checksum of them."""


def migrate(document: Document, path: Path) -> Document:
    """Bring the document that was read from `path` up to today's format, in place, and return it.

    For a file of tensors, the document is its header. A damaged document may raise AttributeError, KeyError,
    TypeError or ValueError.
    """
    if path.suffix == ".safetensors":
        _complete_tensor_header(document, path)
        return document
    if document["format_version"] < 2:
        _from_format_1(document, path.name)
    if path.name == "result.json" and isinstance(document.get("config"), dict):
        _add_later_settings(document)
    if isinstance(document.get("config"), dict):
        # Before the setting, no passage was split by line. None asks for that splitter, so that the stored
        # questions keep their hashes, their slices and their answers.
        document["config"].setdefault("split", None)
    document["format_version"] = FORMAT_VERSION
    return document


def migrate_needs(needs: Iterable[str]) -> list[str]:
    """Bring up to date the list, in a model's config.json, of what its run answered with.

    Up to version 0.4.0, answering cut a question at the run's limit, so the list could name that limit.
    """
    return [need for need in needs if not need.startswith("max_question of ")]


def result_beside(model: Path) -> Path | None:
    """Return the result.json of the run whose `model` folder this is, if there is one.

    The first versions left no mark in a model's config.json, so only its place shows that a run saved it.
    """
    result = model.absolute().parent / "result.json"
    return result if model.name == "model" and result.exists() else None


def former_defaults_in_use(stored: Sequence[Identity]) -> dict[str, Any]:
    """Return each former default of a setting that all these identities have, if there are any identities."""
    kept = {}
    for name, default in _FORMER_DEFAULTS.items():
        if stored and all(one.settings.get(name) == default for one in stored):
            kept[name] = default
    return kept


def needs_every_offset(settings: RunSettings) -> bool:
    """Tell whether a run must not train on an answer that occurs several times and has no offset.

    What was stored without `split` left those out, and resumes only on the very same questions.
    """
    return settings.split is None


def _add_later_settings(result: Document) -> None:
    """Give a result the settings that came after it. A new setting is off unless it is set."""
    kind = RunSettings if result.get("command") == "run" else ScoringSettings
    for name, field in kind.model_fields.items():
        if field.default is None or field.default is False:
            result["config"].setdefault(name, field.default)


def _complete_tensor_header(header: Document, path: Path) -> None:
    """Fill in what version 0.1.0 at first did not record: the checksum, and the run of a checkpoint."""
    header.setdefault("sha256", None)
    notes = header["notes"]
    if isinstance(notes, dict) and "state" in notes and "run" not in notes:
        manifest = path.with_name("run.json")
        notes["run"] = migrate(json.loads(manifest.read_bytes()), manifest)["digest"]


def _from_format_1(document: Document, file_name: str) -> None:
    if file_name == "run.json":
        _manifest_from_format_1(document)
    elif file_name == "spans.json":
        _spans_from_format_1(document)
    elif file_name == "export.json":
        _plugins_from_format_1(document)
    elif file_name == "debiasqa.json":
        _plugins_from_format_1(document)
        _list_unsummed_files(document, prefix="")
    elif file_name == "result.json":
        _result_from_format_1(document)


def _manifest_from_format_1(manifest: Document) -> None:
    config, flat = manifest["config"], dict(manifest["identity"])
    # At first, an identity had the windows' sizes as the model cut them, and not as they were asked for.
    for setting, key in (("max_length", "--max-length"), ("max_question", "--max-question")):
        if setting in config:
            flat[key] = config[setting]
    # The run's checkpoint and its teachers' files bear this hash, so it must be taken before anything else.
    manifest["digest"] = digest(flat)

    # At first, the validation questions were listed last among the training ones.
    if "--validation" not in flat and "--train" in flat:
        flat["--validation"] = ""
        validates = any(config.get(name) for name in ("validation", "validation_steps", "patience"))
        train, _, validation = flat["--train"].rpartition("; ")
        if validates and train:
            flat["--train"], flat["--validation"] = train, validation

    # A plugin from a file or from memory is listed as "WHERE:Class", so it is not among these.
    bundled = [name for name in _FIRST_BUNDLED if name in config["plugins"]]
    manifest["identity"] = _identity_from_format_1(flat, bundled).model_dump()


def _spans_from_format_1(document: Document) -> None:
    """Drop the generated answers that version 0.2.0 kept here too. The predictions file has them all."""
    for spans in document["sets"].values():
        if spans.pop("texts", None):
            spans["generated"] = True


def _result_from_format_1(result: Document) -> None:
    _plugins_from_format_1(result)
    if result["versions"].get("debiasqa") == "0.1.0":
        result["ties_by_lot"] = False
    cell = result.get("cell")
    if not cell:
        _list_unsummed_files(result, prefix="model/")
        return

    bundled = [plugin["name"] for plugin in result["plugins"] if plugin["package"] == "debiasqa"]
    asked = _identity_from_format_1(cell["asked"], bundled)
    cell["asked"] = asked.without_paths().model_dump()
    # Paths are hidden as in today's cells, so that new seeds join the row of the stored ones.
    hide_option_paths(result)


def _plugins_from_format_1(document: Document) -> None:
    for plugin in document["plugins"]:
        if plugin.get("acts_in") is None:
            plugin["acts_in"] = role_of(plugin["hooks"], None).acts_in
        if plugin["package"] != "debiasqa":
            continue
        plugin["revision"] = 1
        options = plugin["options"]
        if plugin["name"] in ("bp", "lm") and "shortcut" not in options:
            # The leaderboard shows options in their order, so the new one goes where the class has it.
            leading = {"bias": options["bias"], "prior": options["prior"], "shortcut": "position"}
            plugin["options"] = leading | options


def _list_unsummed_files(saved: Document, prefix: str) -> None:
    """List the model's files that have no checksum, so that the loss of one is still noticed."""
    checksums = saved.setdefault("files_sha256", {})
    for name in _UNSUMMED_FILES:
        checksums.setdefault(prefix + name, None)


def _identity_from_format_1(flat: Document, bundled: Sequence[str]) -> Identity:
    """Convert an identity that is one dict, keyed by flags, by "plugin.option" and by English phrases."""
    flags = {key[2:].replace("-", "_"): value for key, value in flat.items() if key.startswith("--")}
    model = flags.pop("model")
    plugins = flags.pop("plugins")
    questions: dict[str, str] = {}
    for role in ("train", "validation", "eval"):
        if role in flags:
            questions[role] = flags.pop(role)
    flags.pop("precision", None)  # It counted at first, and may change on resuming.

    files, other_files = flat.get("the model's files"), None
    if "the model's other files" in flat:
        other_files = flat["the model's other files"] or ""
    if files is None:
        # At first, a local model was known by its path alone. What lies there is the best guess at it.
        with suppress(OSError):
            files, other_files = model_hashes(model)
        model = public_name(model)

    return Identity(
        settings=flags,
        model=model,
        model_revision=flat.get("the model's revision"),
        model_sha256=files,
        other_files_sha256=other_files,
        shortcut_code=flat.get(f"the code of shortcut '{flags.get('shortcut')}'"),
        plugins={name: _plugin_from_format_1(flat, name, name in bundled) for name in plugins},
        questions=questions,
    )


def _plugin_from_format_1(flat: Document, name: str, known_as_bundled: bool) -> PluginIdentity:
    plugin = PluginIdentity(
        options=_options_of(name, flat),
        defaults=_options_of(name, flat.get("the defaults of changed options", {})),
    )
    code_key = f"the code of plugin '{name}'"
    if code_key in flat:
        plugin.code = flat[code_key]
    elif known_as_bundled or any(key.startswith(f"{code_key} in debiasqa ") for key in flat):
        plugin.revision = 1

    for option, value in plugin.options.items():
        dependency = Dependency(
            model_sha256=flat.get(f"the model in {name}.{option}"),
            model_plugins=flat.get(f"the plugins or the threshold of the model in {name}.{option}"),
        )
        if "shortcut" in option:
            dependency.shortcut_code = flat.get(f"the code of shortcut '{value}'")
        if dependency != Dependency():
            plugin.dependencies[option] = dependency
    return plugin


def _options_of(plugin: str, flat: Document) -> dict[str, Any]:
    """Pick one plugin's options from a dict that has them under "plugin.option"."""
    options = {}
    for key, value in flat.items():
        owner, _, option = key.rpartition(".")
        if owner == plugin:
            options[option] = value
    return options
