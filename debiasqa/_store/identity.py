"""The identity of a run or a cell: the settings, the data and the code that its result depends on.

Resuming a run, sharing a model between cells and skipping a finished cell all compare identities.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

import pydantic

from debiasqa._plugins.record import PluginRecord
from debiasqa._shortcuts.registry import shortcut_code, stored_name
from debiasqa._store.private_paths import PATH_SETTINGS, hide_paths, is_same_value
from debiasqa._store.settings import RunSettings, Use
from debiasqa._util.errors import DebiasQAError, first_line
from debiasqa._util.files import checksum, expanded
from debiasqa._util.validation import argument

_MAIN_FILES = (
    "model*.safetensors",
    "pytorch_model*.bin",
    "config.json",
    "tokenizer*",
    "vocab*",
    "merges.txt",
    "adapter_*",
    "debiasqa.json",
)
_OTHER_FILES = ("*.model", "*.index.json", "added_tokens.json", "special_tokens_map.json")
"""The rest of what transformers reads. A file added to either list would change every stored hash."""


class Dependency(pydantic.BaseModel):
    """What a plugin's option names: a shortcut, or a folder with a model such as a teacher."""

    shortcut_code: str | None = None
    model_sha256: str | None = None
    model_plugins: str | None = None
    """A hash of the plugins and the null threshold that the model answers with."""


class PluginIdentity(pydantic.BaseModel):
    """One plugin's part of an identity."""

    options: dict[str, Any]
    defaults: dict[str, Any] = {}
    """The defaults of the options that have another value."""
    revision: int | None = None
    """Only for a bundled plugin, which raises it when its results change."""
    code: str | None = None
    """Only for a third party's plugin: a hash of its source."""
    dependencies: dict[str, Dependency] = {}
    """By option."""

    @property
    def has_known_code(self) -> bool:
        """Tell whether anything was recorded by which a change to the plugin's code would show."""
        return self.revision is not None or self.code is not None


class Identity(pydantic.BaseModel):
    """All that decides a result. A hash that is None is unknown or does not apply, and is not compared."""

    settings: dict[str, Any]
    """Those that count by their value. The others count by what they name, or not at all."""
    model: str
    """A name on the Hub, or a folder's name. A folder counts by its files, so it may move."""
    model_revision: str | None = None
    model_sha256: str | None = None
    other_files_sha256: str | None = None
    """Of the rest of the model's folder. It is blank if the folder has no such files."""
    shortcut_code: str | None = None
    plugins: dict[str, PluginIdentity]
    """By name."""
    questions: dict[str, str] = {}
    """For a run, the number and the hash of its questions, under "train", "validation" and "eval"."""
    sources: dict[str, str] = {}
    """For a cell, the hashes of its data, by the suite's names."""

    @property
    def has_known_code(self) -> bool:
        """Tell whether a change to any plugin's code would show."""
        return all(plugin.has_known_code for plugin in self.plugins.values())

    def plugin_defaults(self) -> dict[str, Any]:
        """Return the defaults that the plugins had when this identity was made, by "plugin.option"."""
        defaults = {}
        for name, plugin in self.plugins.items():
            for option, value in (plugin.options | plugin.defaults).items():
                defaults[f"{name}.{option}"] = value
        return defaults

    def without_paths(self) -> Identity:
        """Return a copy that can be published. It still compares as equal to this one."""
        public = self.model_copy(deep=True)
        for name in public.settings.keys() & PATH_SETTINGS:
            public.settings[name] = hide_paths(public.settings[name])
        for plugin in public.plugins.values():
            plugin.options = hide_paths(plugin.options)
            plugin.defaults = hide_paths(plugin.defaults)
        return public

    def digest(self) -> str:
        """Return a short hash, by which to name files."""
        return digest(self.model_dump(mode="json"))


def identity(
    settings: RunSettings,
    plugins: Iterable[PluginRecord],
    questions: Mapping[str, str],
    revision: str | None = None,
) -> Identity:
    """Return the identity of a run. `revision` is the model's commit on the Hub."""
    files, other_files = model_hashes(settings.model)
    return Identity(
        settings=_counted_settings(settings),
        model=public_name(settings.model),
        model_revision=revision,
        model_sha256=files,
        other_files_sha256=other_files,
        shortcut_code=_shortcut_code(settings.shortcut),
        plugins={plugin.name: _plugin_identity(plugin) for plugin in sorted(plugins, key=lambda p: p.name)},
        questions=dict(questions),
    )


def changes(stored: Identity, now: Identity) -> list[str]:
    """Describe each way in which the present identity differs from a stored one."""
    found = []
    # Adding a setting needs no migration: an identity that lacks one had its default.
    stored_settings = _counted_settings(RunSettings.model_construct()) | stored.settings
    for name, value in now.settings.items():
        if not is_same_value(stored_settings[name], value):
            found.append(_was_and_is(argument(name), stored_settings[name], value))
    found.extend(_model_changes(stored, now))
    for role, questions in now.questions.items():
        if _differ(stored.questions.get(role), questions):
            found.append(_was_and_is(argument(role), stored.questions[role], questions))
    for name, sha256 in now.sources.items():
        if _differ(stored.sources.get(name), sha256):
            found.append(f"the data '{name}' has other questions now")
    if _differ(stored.shortcut_code, now.shortcut_code):
        found.append(f"the code of shortcut '{now.settings['shortcut']}' changed")
    if stored.plugins.keys() != now.plugins.keys():
        found.append(_was_and_is(argument("plugins"), sorted(stored.plugins), sorted(now.plugins)))
    for name, plugin in now.plugins.items():
        if name in stored.plugins:
            found.extend(_plugin_changes(name, stored.plugins[name], plugin))
    return found


def code_change(saved: PluginRecord, now: PluginRecord) -> str | None:
    """Describe how a plugin's code differs from the code that it was saved with, if it does."""
    return _code_change(now.name, _code_identity(saved), _code_identity(now))


def digest(parts: Mapping[str, Any]) -> str:
    """Return a short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:8]


def public_name(source: str) -> str:
    """Return the name of a file or a folder without its path. A name on the Hub stays whole."""
    path = expanded(source)
    # pathlib would raise on a text that is too long for a path, and would keep a last "..".
    if source.startswith((".", "/", "~")) or os.path.exists(path):  # noqa: PTH110
        return PurePath(os.path.abspath(path)).name  # noqa: PTH100
    return source


def model_hash(model: str, patterns: Sequence[str] = _MAIN_FILES) -> str | None:
    """Hash the files of a model's folder, or of a run's model. Returns None if there are none."""
    folder = expanded(model)
    if (folder / "result.json").exists() and (folder / "model").is_dir():
        folder = folder / "model"
    if (folder / "export.json").exists():
        patterns = ("export.json",)  # It holds a checksum of the other files.
    files = sorted(file for pattern in patterns for file in folder.glob(pattern) if file.is_file())
    if not files:
        return None
    return _cached_checksum(tuple((file.absolute(), file.stat().st_ctime_ns) for file in files))


def model_hashes(model: str) -> tuple[str | None, str | None]:
    """Return an identity's `model_sha256` and `other_files_sha256`."""
    files = model_hash(model)
    if files is None:
        return None, None
    return files, model_hash(model, _OTHER_FILES) or ""


@lru_cache(maxsize=16)
def _cached_checksum(files: tuple[tuple[Path, int], ...]) -> str:
    """Hash files once for as long as their times of change stay the same."""
    return checksum(file for file, _ in files)


def _counted_settings(settings: RunSettings) -> dict[str, Any]:
    counted = settings.model_dump(mode="json", exclude=set(RunSettings.named(Use.EXECUTION | Use.CONTENT)))
    # None and the default split most text alike. Where they do not, the questions' hashes differ.
    counted["split"] = settings.split or "auto"
    return counted


def _code_identity(plugin: PluginRecord) -> PluginIdentity:
    """Return the part of a plugin's identity that stands for its code."""
    if plugin.is_bundled:
        return PluginIdentity(options={}, revision=plugin.revision)
    return PluginIdentity(options={}, code=plugin.code)


def _plugin_identity(plugin: PluginRecord) -> PluginIdentity:
    part = _code_identity(plugin)
    part.options = dict(plugin.options)
    part.defaults = dict(plugin.defaults or {})
    for option, value in plugin.options.items():
        if isinstance(value, str) and value:
            dependency = _dependency(option, value)
            if dependency != Dependency():
                part.dependencies[option] = dependency
    return part


def _dependency(option: str, value: str) -> Dependency:
    dependency = Dependency()
    if "shortcut" in option:
        dependency.shortcut_code = _shortcut_code(value)
    folder = expanded(value)
    if os.path.isdir(folder):  # noqa: PTH112 (pathlib raises on a text too long for a path)
        dependency.model_sha256 = model_hash(value, (*_MAIN_FILES, *_OTHER_FILES))
    if dependency.model_sha256:
        dependency.model_plugins = _hash_of_model_plugins(folder)
    return dependency


def _hash_of_model_plugins(folder: Path) -> str | None:
    """Hash what a run or a published model answers with besides its weights. Other folders give None."""
    state = folder / "plugins.safetensors"
    records = [path for path in (folder / "debiasqa.json", folder / "result.json") if path.is_file()]
    if not (records and state.is_file()):
        return None
    try:
        # The record is not migrated, because a migration must not change a stored hash.
        saved = json.loads(records[0].read_bytes())
        options = {plugin["name"]: plugin["options"] for plugin in saved["plugins"]}
        threshold = None if saved["null_threshold"] is None else float(saved["null_threshold"])
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise DebiasQAError(f"{records[0]} is damaged ({first_line(error)}).") from error
    return digest({"options": options, "state": checksum([state]), "null_threshold": threshold})


def _shortcut_code(name: str | None) -> str | None:
    return shortcut_code(name) if name and stored_name(name) else None


def _model_changes(stored: Identity, now: Identity) -> Iterator[str]:
    if stored.model != now.model:
        yield _was_and_is(argument("model"), stored.model, now.model)
    if _differ(stored.model_sha256, now.model_sha256):
        yield "the model's files changed"
    if _differ(stored.other_files_sha256, now.other_files_sha256):
        yield "the model's other files changed"
    if _differ(stored.model_revision, now.model_revision):
        yield _was_and_is("the model's revision", stored.model_revision, now.model_revision)


def _plugin_changes(name: str, stored: PluginIdentity, now: PluginIdentity) -> Iterator[str]:
    # Adding an option needs no migration: an identity that lacks one had its default.
    stored_options = now.options | now.defaults | stored.options
    for option, value in now.options.items():
        if not is_same_value(stored_options[option], value):
            yield _was_and_is(f"{name}.{option}", stored_options[option], value)
    change = _code_change(name, stored, now)
    if change:
        yield change
    for option, after in now.dependencies.items():
        before = stored.dependencies.get(option, Dependency())
        if _differ(before.shortcut_code, after.shortcut_code):
            yield f"the code of shortcut '{now.options[option]}' changed"
        if _differ(before.model_sha256, after.model_sha256):
            yield f"the model in {name}.{option} changed"
        if _differ(before.model_plugins, after.model_plugins):
            yield f"the plugins or the threshold of the model in {name}.{option} changed"


def _code_change(name: str, stored: PluginIdentity, now: PluginIdentity) -> str | None:
    if _differ(stored.revision, now.revision):
        return f"plugin '{name}' changed from revision {stored.revision} to {now.revision}"
    both_are_known = stored.has_known_code and now.has_known_code
    if both_are_known and stored.code != now.code:
        return f"the code of plugin '{name}' changed"
    return None


def _differ(stored: object, now: object) -> bool:
    """Tell whether two values are both known, and are not the same."""
    return stored is not None and now is not None and stored != now


def _was_and_is(subject: str, stored: object, now: object) -> str:
    return f"{subject} was {stored!r}, and is now {now!r}"
