"""A grid's `vary`: the settings and the plugins' options that take several values."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from itertools import product
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue

from debiasqa._store.identity import digest
from debiasqa._store.settings import RunSettings, Use
from debiasqa._util.errors import DebiasQAError, choices

_PLAIN_VALUE = re.compile(r"[a-z0-9_.+-]{1,24}")
"""A value that any file system can tell from the others in a folder's name."""
_LONGEST_LABEL = 100


def _flattened(table: Any) -> Any:
    """Turn {"mine": {"weight": [...]}}, as TOML reads a dotted key, into {"mine.weight": [...]}."""
    if not isinstance(table, Mapping):
        return table
    flat = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            items = [(f"{key}.{option}", values) for option, values in value.items()]
        else:
            items = [(key if is_option(key) else key.replace("-", "_"), value)]
        for name, values in items:
            if name in flat:
                raise ValueError(f"It has {name} twice")
            flat[name] = values
    return flat


Vary = Annotated[dict[str, Annotated[list[JsonValue], Field(min_length=1)]], BeforeValidator(_flattened)]


def is_option(name: str) -> bool:
    """Tell "plugin.option" from the name of a setting."""
    return "." in name


def check_vary(vary: Vary, plugins: Collection[str], sweep: str | None) -> None:
    """Refuse what a grid cannot vary. `plugins` are those of all its methods."""
    for name, values in vary.items():
        if any(value in values[:index] for index, value in enumerate(values)):
            raise DebiasQAError(f"vary lists a value of {name} twice.")
        if is_option(name):
            _check_option(name, plugins, sweep)
        else:
            _check_setting(name)


def _check_option(name: str, plugins: Collection[str], sweep: str | None) -> None:
    plugin = _plugin_of(name)
    if plugin not in plugins:
        raise DebiasQAError(
            f"vary has {name}, but no method there has the plugin '{plugin}'. {choices(plugin, plugins)}"
        )
    if sweep and sweep.partition("=")[0] == name:
        raise DebiasQAError(f"{name} is in both vary and sweep. Keep one.")


def _check_setting(name: str) -> None:
    if name not in RunSettings.model_fields:
        raise DebiasQAError(
            f"vary has '{name}', which is no setting and no PLUGIN.OPTION. "
            f"{choices(name, RunSettings.model_fields)}"
        )
    if name != "model" and name in RunSettings.named(Use.EXECUTION | Use.CONTENT):
        raise DebiasQAError(
            f"vary has {name}, which does not tell one experiment from another, so its values would share "
            "one model. Run the suite once for each value, each with its own `out`."
        )


def combinations(vary: Vary, plugins: Collection[str]) -> list[dict[str, Any]]:
    """List the combinations of values for a method. The options of plugins that it lacks play no part."""
    names = sorted(name for name in vary if not is_option(name) or _plugin_of(name) in plugins)
    return [dict(zip(names, values, strict=True)) for values in product(*(vary[name] for name in names))]


def folder_label(varied: Mapping[str, Any]) -> str:
    """Write a cell's values for its folder's name, as in "lr_0.001-mine.weight_0.1"."""
    words = []
    for name, value in varied.items():
        text = value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
        if not _PLAIN_VALUE.fullmatch(text):
            text = digest({name: value})
        words.append(f"{name}_{text}")
    label = "-".join(words)
    return label if len(label) <= _LONGEST_LABEL else digest(varied)


def _plugin_of(option: str) -> str:
    return option.rpartition(".")[0]
