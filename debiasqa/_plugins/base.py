"""The classes that a plugin's author subclasses or returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

import pluggy
import pydantic
from torch import nn

from debiasqa._plugins.role import ActsIn
from debiasqa._util.validation import refuse_boolean_as_number

hookimpl = pluggy.HookimplMarker("debiasqa")
"""The decorator that marks a plugin's method as one of the hooks in `debiasqa.hookspecs`.

With `@hookimpl(tryfirst=True)` or `@hookimpl(trylast=True)`, it runs before or after other plugins' hooks.

Example:
    ```python
    @hookimpl
    def inference(self, logits):
        return logits / 2
    ```
"""


class PluginOptions(pydantic.BaseModel):
    '''The base class of a plugin's options, which users set with `--set PLUGIN.OPTION=VALUE`.

    It is a frozen pydantic model. A field's docstring is its description in `debiasqa plugins list`.

    Example:
        ```python
        class Options(PluginOptions):
            weight: float = 0.01
            """The weight of the penalty."""
        ```
    '''

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
    _refuse_booleans = pydantic.field_validator("*", mode="wrap")(refuse_boolean_as_number)


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """A plugin's request for a pass over some questions before it predicts.

    Return it from `Plugin.calibration`.

    Example:
        ```python
        request = Calibration(size=200, rotate=True)
        ```
    """

    source: Literal["train", "eval"] = "train"
    """Which questions to read. With "eval", the result is marked as having seen the test inputs."""
    size: int | None = None
    """The most questions to read."""
    rotate: bool = False
    """Whether to start each passage at a random sentence, which spreads the answers over all positions."""
    key: str = ""
    """Anything else that the outcome depends on. A saved calibration is reused only for an equal request."""


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """An inference plugin's request to have an option chosen, by F1 on rotated passages.

    Return it from `Plugin.tuning`. The plugin must read the option from `self.options` when it predicts.

    Example:
        ```python
        request = Tuning(option="alpha", values=[0, 0.5, 1], source="train", fallback=1)
        ```
    """

    option: str
    """The name of the option to choose."""
    values: Sequence[Any]
    """The values to try. If several are equally good, the first is chosen."""
    size: int = 500
    """The most questions to score."""
    source: Literal["held_out", "train"] = "held_out"
    """Which questions to score. With "train", they are ones that were trained on, and none is held out."""
    fallback: Any = None
    """The one of `values` to use if no question has an answer at a known place."""


class _ClassDefault:
    """A default value that a class has and its instances lack.

    torch refuses a buffer or a parameter whose name an attribute has taken. This leaves the name free.
    """

    def __init__(self, value: object) -> None:
        self.value = value

    def __get__(self, instance: object, owner: type) -> object:
        if instance is not None:
            raise AttributeError  # Python then asks the module for a buffer or a parameter of that name.
        return self.value


class Plugin(nn.Module):
    '''The base class of a debiasing method, which implements some of the hooks in `debiasqa.hookspecs`.

    Its parameters are trained, and its parameters and buffers are saved with the model. The first
    line of its docstring is its summary in `debiasqa plugins list`.

    Args:
        options: An instance of the plugin's `Options`. Without one, every option has its default.

    Example:
        ```python
        class HeadStart(Plugin):
            """Give the first sentence a head start in training."""

            class Options(PluginOptions):
                bonus: float = 4.0

            @hookimpl
            def logits(self, logits, ctx):
                in_first_sentence = ctx.sentence_index == 0
                return logits + self.options.bonus * in_first_sentence[:, None]
        ```
    '''

    title: ClassVar[str] = cast(str, _ClassDefault(""))
    """The method's name in words, such as "learned-mixin", for leaderboards. It is not inherited."""
    cost: ClassVar[str] = cast(str, _ClassDefault(""))
    """The work that the plugin adds to a plain run, such as "trains a teacher too", for leaderboards."""
    revision: ClassVar[int] = cast(int, _ClassDefault(1))
    """A number that a bundled plugin raises whenever the same options start to give other results."""
    Options: ClassVar[type[PluginOptions]] = PluginOptions
    """The class of the plugin's options. Their values are in `self.options`."""
    forms: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Named sets of options, chosen with `--set PLUGIN.form=NAME`."""
    order: ClassVar[int] = 0
    """Chained hooks run by ascending order, then by name, however the user lists the plugins."""
    claims: ClassVar[Set[str]] = frozenset()
    """Jobs that only one plugin in a run may do, such as "position prior"."""
    acts_in: ClassVar[ActsIn | None] = None
    """When the plugin acts: in "training", "prediction" or "both". By default it follows from the hooks."""
    measures: ClassVar[str] = ""
    """The option whose value the hook `measure` finds."""
    orders_sentences: ClassVar[bool] = False
    """Whether the hook `orders` also gets one passage's sentences, for a function or a language model."""
    needs: Set[str] = frozenset()
    """What the model must offer: "position ids", "embedding layer" or "full-width embeddings"."""

    def __init__(self, options: PluginOptions | None = None) -> None:
        super().__init__()
        self.options = self.Options() if options is None else options

    def __dir__(self) -> list[str]:
        """List the attributes, without the class defaults that this instance lacks. pluggy reads them all."""
        lacking = [name for name in ("title", "cost", "revision") if not hasattr(self, name)]
        names = super().__dir__()  # type: ignore[no-untyped-call]
        return [name for name in names if name not in lacking]

    def calibration(self) -> Calibration | None:
        """Ask for a pass over some questions, which calls the hooks `calibrate` and `calibrated`.

        Returns:
            The request, or None if the plugin needs no such pass.

        Example:
            ```python
            def calibration(self):
                return Calibration(size=200)
            ```
        """
        return None

    def tuning(self) -> Tuning | None:
        """Ask for an option to be chosen after training and calibration.

        Returns:
            The request, or None if there is nothing to choose. Once the option has one of the request's
                values, it must be None.

        Example:
            ```python
            class Options(PluginOptions):
                alpha: float | None = None

            def tuning(self):
                if self.options.alpha is not None:
                    return None
                return Tuning(option="alpha", values=[0, 0.5, 1])
            ```
        """
        return None
