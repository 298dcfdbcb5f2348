"""Finding a plugin's hooks, and checking them against `debiasqa.hookspecs`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import pluggy

from debiasqa import hookspecs
from debiasqa._plugins.base import Plugin
from debiasqa._util.errors import DebiasQAError


class Hook(NamedTuple):
    """One plugin's implementation of one hook."""

    function: Callable[..., Any]
    argnames: tuple[str, ...]
    """The arguments that it takes by position."""
    keywords: tuple[str, ...]
    """The arguments that it gives a default, or takes by keyword only. pluggy would not pass them."""
    rank: int
    """-1 for `tryfirst`, 1 for `trylast`, and otherwise 0."""


def find_hooks(name: str, plugin: Plugin) -> dict[str, Hook]:
    """Return a plugin's hooks by name, or raise an error if one is written wrongly.

    pluggy finds and checks the hooks. It cannot chain them, so `PluginStack` makes the calls.
    """
    manager = pluggy.PluginManager("debiasqa")
    manager.add_hookspecs(hookspecs)
    try:
        manager.register(plugin, name)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        reason = " ".join(str(error).split())
        raise DebiasQAError(f"Plugin '{name}' does not match debiasqa.hookspecs: {reason}") from error

    hooks = {}
    for hook in hookspecs.__all__:
        marked = getattr(manager.hook, hook).get_hookimpls()
        if len(marked) > 1 or any(impl.wrapper or impl.hookwrapper for impl in marked):
            raise DebiasQAError(f"Plugin '{name}' must implement {hook}() as one plain method.")
        if marked:
            hooks[hook] = _as_hook(hook, marked[0])
        elif inspect.isroutine(getattr(plugin, hook, None)):
            raise DebiasQAError(
                f"Plugin '{name}' defines {hook}() but does not mark it with @hookimpl. "
                "Mark it if it is that hook, and otherwise give it another name."
            )
    if not hooks:
        raise DebiasQAError(f"Plugin '{name}' implements no hook, so it would do nothing.")
    return hooks


def _as_hook(hook: str, impl: pluggy.HookImpl) -> Hook:
    """Note how an implementation takes the hook's arguments, and when it runs."""
    offered = inspect.signature(getattr(hookspecs, hook)).parameters
    taken = inspect.signature(impl.function).parameters
    keywords = tuple(name for name in offered if name in taken and name not in impl.argnames)
    rank = int(impl.trylast) - int(impl.tryfirst)
    return Hook(impl.function, impl.argnames, keywords, rank)
