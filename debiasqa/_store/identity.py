"""What a trained model, a calibration or a result depends on.

Resuming a run, sharing a model between cells and skipping a finished cell all compare identities.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

from debiasqa._plugins.record import PluginRecord
from debiasqa._shortcuts.registry import shortcut_code, stored_name
from debiasqa._store.result import RunManifest, Saved, read_record
from debiasqa._store.settings import RunSettings, Use
from debiasqa._util.files import checksum, expanded
from debiasqa._util.validation import argument

Identity = dict[str, Any]

_WEIGHTS = "the model's files"
_OTHER_FILES = "the model's other files"
_TEACHER = "the model in"
_TEACHERS_PLUGINS = "the plugins or the threshold of the model in"
_CODE = "the code of plugin"
_SHORTCUT = "the code of shortcut"
_DATA = "the data"
_DEFAULTS = "the defaults of changed options"
_MODEL_FILES = (
    "model*.safetensors",
    "pytorch_model*.bin",
    "config.json",
    "tokenizer*",
    "vocab*",
    "merges.txt",
    "adapter_*",
    "debiasqa.json",
)
_LATER_FILES = ("*.model", "*.index.json", "added_tokens.json", "special_tokens_map.json")
"""The rest of what transformers reads. They have a hash of their own, as stored identities lack them."""


def identity(
    settings: RunSettings,
    plugins: Iterable[PluginRecord],
    data: Mapping[str, str],
    revision: str | None = None,
) -> Identity:
    """The settings, the model, each plugin's options and code, and `data`, which describes the questions.

    Files count by their content, so they may move. No path is in it, so it can be published.
    """
    parts: Identity = _of_settings(settings) | _of_model(settings.model) | dict(data)
    parts |= _of_shortcut(settings.shortcut)
    parts |= {"the model's revision": revision} if revision else {}
    plugins = sorted(plugins, key=lambda plugin: plugin.name)
    parts["--plugins"] = [plugin.name for plugin in plugins]
    for plugin in plugins:
        parts |= {f"{plugin.name}.{option}": value for option, value in plugin.options.items()}
        parts |= of_code(plugin)
        for option, value in plugin.options.items():
            parts |= _of_named(f"{plugin.name}.{option}", value)
    if defaults := {f"{p.name}.{key}": value for p in plugins for key, value in (p.defaults or {}).items()}:
        parts[_DEFAULTS] = defaults
    as_stored: Identity = json.loads(json.dumps(parts))
    return as_stored


def of_code(plugin: PluginRecord) -> Identity:
    release = f" in debiasqa {plugin.version}" if plugin.is_bundled else ""
    return {f"{_CODE} '{plugin.name}'{release}": plugin.code} if plugin.code else {}


def of_data(hashes: Mapping[str, str | None]) -> Identity:
    """`hashes` are by a suite's names for its data."""
    return {f"{_DATA} '{name}'": value for name, value in hashes.items() if value}


def of_run(manifest: RunManifest) -> Identity:
    """The first release's identity has the windows' sizes as the model cut them, and not as asked."""
    return manifest.identity | {
        _key(key): manifest.config[key] for key in ("max_length", "max_question") if key in manifest.config
    }


def changes(before: Identity, now: Identity) -> list[str]:
    """How a stored identity differs from the present one. A part that only one of them has is passed over."""
    if _WEIGHTS not in before and "--model" in before:  # The first release knew a local model by its path.
        before = before | _of_model(str(before["--model"]))
    # A setting or an option that came with a later release had, in effect, its default.
    if "--validation" in now and "--validation" not in before and "--train" in before:
        # Earlier releases listed the validation questions last among the training ones.
        train, _, validation = before["--train"].rpartition("; ")
        if train and now["--validation"]:
            before = before | {"--train": train, "--validation": validation}
        before = {"--validation": ""} | before
    before = _of_settings(RunSettings.model_construct()) | now.get(_DEFAULTS, {}) | before
    changed = [key for key, value in now.items() if key != _DEFAULTS and before.get(key, value) != value]
    return [_change(key, before[key], now[key]) for key in changed]


def plugin_defaults(stored: Identity) -> dict[str, Any]:
    """By "plugin.option", as they were when an identity was stored, among other keys."""
    return {**stored, **stored.get(_DEFAULTS, {})}


def has_unchecked_code(before: Identity, now: Identity) -> bool:
    return any(key.startswith(_CODE) and key not in before for key in now)


def digest(parts: Identity) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:8]


def public_name(source: str) -> str:
    """A file or a folder without its path. A name on the Hub stays whole."""
    path = os.path.expanduser(source)  # noqa: PTH111 (pathlib raises on an unknown ~user)
    is_local = source.startswith((".", "/", "~")) or os.path.exists(path)  # noqa: PTH110
    return PurePath(os.path.abspath(path)).name if is_local else source  # noqa: PTH100


def model_hash(model: str, patterns: Sequence[str] = _MODEL_FILES) -> str | None:
    """None unless the model is a folder. For a run folder, that of its model."""
    folder = expanded(model)
    folder = folder / "model" if (folder / "result.json").exists() and (folder / "model").is_dir() else folder
    patterns = ("export.json",) if (folder / "export.json").exists() else patterns  # It sums the other files.
    files = sorted(file for pattern in patterns for file in folder.glob(pattern) if file.is_file())
    return _checksum(tuple((file.absolute(), file.stat().st_ctime_ns) for file in files)) if files else None


@lru_cache(maxsize=16)
def _checksum(files: tuple[tuple[Path, int], ...]) -> str:
    return checksum(file for file, _ in files)


def _key(setting: str) -> str:
    """Stored identities spell a setting as its flag."""
    return "--" + setting.replace("_", "-")


def _of_settings(settings: RunSettings) -> Identity:
    values = settings.model_dump(mode="json", exclude=set(RunSettings.named(Use.EXECUTION | Use.CONTENT)))
    return {_key(name): value for name, value in values.items()}


def _of_model(model: str) -> Identity:
    files, others = model_hash(model), model_hash(model, _LATER_FILES)
    return {"--model": public_name(model)} | ({_WEIGHTS: files, _OTHER_FILES: others} if files else {})


def _of_named(option: str, value: object) -> Identity:
    """What a plugin's option names: a shortcut, or a folder with a model such as a teacher."""
    if not (isinstance(value, str) and value):
        return {}
    parts = _of_shortcut(value) if "shortcut" in option.rpartition(".")[2] else {}
    is_folder = os.path.isdir(expanded(value))  # noqa: PTH112 (pathlib raises on a text too long for a path)
    if is_folder and (files := model_hash(value, (*_MODEL_FILES, *_LATER_FILES))):
        parts[f"{_TEACHER} {option}"] = files
        if beside := _beside_weights(expanded(value)):
            parts[f"{_TEACHERS_PLUGINS} {option}"] = beside
    return parts


def _beside_weights(folder: Path) -> str | None:
    """Hash what a run or a published model answers with besides its weights. None for any other folder."""
    records = [path for path in (folder / "debiasqa.json", folder / "result.json") if path.is_file()]
    if not (records and (folder / "plugins.safetensors").is_file()):
        return None
    saved = read_record(records[0], Saved)
    options = {plugin.name: plugin.options for plugin in saved.plugins}
    state = checksum([folder / "plugins.safetensors"])
    return digest({"options": options, "state": state, "null_threshold": saved.null_threshold})


def _of_shortcut(name: str | None) -> Identity:
    return {f"{_SHORTCUT} '{name}'": code} if stored_name(name) and (code := shortcut_code(str(name))) else {}


def _change(key: str, before: object, now: object) -> str:
    if key.startswith(_DATA):
        return f"{key} has other questions now"
    if key.startswith((_CODE, _SHORTCUT, _WEIGHTS, _OTHER_FILES, _TEACHER, _TEACHERS_PLUGINS)):
        return f"{key} changed"
    name = argument(key[2:].replace("-", "_")) if key.startswith("--") else key
    return f"{name} was {before!r}, and is now {now!r}"
