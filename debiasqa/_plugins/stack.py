"""Several plugins, called as one."""

from __future__ import annotations

import logging
import operator
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from debiasqa._data.example import Document, Example
from debiasqa._plugins.context import PADDING_LOGIT, Context, Embedding, ModelInfo, Preparation, Targets
from debiasqa._plugins.record import PluginRecord
from debiasqa._plugins.registry import LoadedPlugin
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.plugin_errors import blaming


class PluginStack(nn.Module):
    """Folds each hook over its plugins in their declared order, and names the plugin that goes wrong."""

    def __init__(self, members: Iterable[LoadedPlugin] = ()) -> None:
        super().__init__()
        self.members = sorted(members, key=lambda member: (member.plugin.order, member.name))
        self.plugins = nn.ModuleList(member.plugin for member in self.members)
        self.totals: dict[str, dict[str, Tensor]] = {}
        """By plugin, what its hook `tally` has returned since the last optimizer step."""
        holders: dict[str, str] = {}
        for member in self.members:
            claims = list(member.plugin.claims)
            if "views" in member.hooks:
                claims.append("views")
            for claim in claims:
                if holders.setdefault(claim, member.name) != member.name:
                    raise DebiasQAError(
                        f"Plugins '{holders[claim]}' and '{member.name}' cannot be combined: "
                        f"each applies the {claim}. Choose one of them."
                    )

    def train(self, mode: bool = True) -> Self:
        """Set the plugins' mode. A frozen model in a plugin is not being trained, so it gets no dropout."""
        super().train(mode)
        for model in filter(_is_whole_model, self.modules()):
            if not any(parameter.requires_grad for parameter in model.parameters()):
                model.eval()
        return self

    def having(self, hook: str) -> list[LoadedPlugin]:
        """In the order in which they are called."""
        return sorted((m for m in self.members if hook in m.hooks), key=lambda m: m.hooks[hook].rank)

    @property
    def inference(self) -> list[LoadedPlugin]:
        return [member for member in self.members if member.role.is_inference]

    @property
    def unmeasured(self) -> list[LoadedPlugin]:
        return [member for member in self.having("measure") if member.options[member.plugin.measures] is None]

    def records(self) -> list[PluginRecord]:
        return [member.record() for member in self.members]

    def without_inference(self) -> PluginStack:
        return PluginStack(member for member in self.members if not member.role.is_inference)

    def setup(self, model: ModelInfo, lacks: Mapping[str, str | None]) -> None:
        """Attach to a model. `lacks` gives, for each thing a plugin can need, why this model has none."""
        for member in self.having("setup"):
            call(member, "setup", model=model)
        for member in self.members:
            if any(map(_is_whole_model, member.plugin.modules())):
                logging.getLogger("debiasqa").warning(
                    "Plugin '%s' holds a whole model, which is saved with the run and each checkpoint. "
                    "For a teacher, call run.teacher() in the hook prepare().",
                    member.name,
                )
            for need in member.plugin.needs:
                if reason := lacks.get(need, f"a plugin can need only {', '.join(lacks)}"):
                    raise DebiasQAError(
                        f"Plugin '{member.name}' needs {need}, but {reason}. Use another model or plugin."
                    )

    def examples(self, examples: Sequence[Example], epoch: int, seed: int) -> Sequence[Example]:
        """Return `examples` itself if no plugin changes them."""
        for member in self.having("examples"):
            rng = random.Random(f"{seed} {epoch} {member.name}")
            changed = call(member, "examples", examples=tuple(examples), epoch=epoch, rng=rng)
            if changed is None:
                continue
            if not (
                isinstance(changed, Sequence) and changed and all(isinstance(e, Example) for e in changed)
            ):
                raise _wrong(member, "examples", changed, "a list of one Example or more")
            examples = changed
        return examples

    def embed(self, embedding: Embedding, ctx: Context) -> Embedding:
        """Return `embedding` itself if no plugin changes it."""
        for member in self.having("embed"):
            if not (member.role.trains if ctx.phase == "train" else member.role.predicts):
                continue
            changed = call(member, "embed", embedding=embedding, ctx=ctx)
            if changed is None or changed is embedding:
                continue
            if not isinstance(changed, Embedding):
                raise _wrong(member, "embed", changed, "an Embedding")
            _check(member, "embed", changed.position_ids, like=embedding.position_ids)
            changes = (
                change if change in embedding._changes else partial(_apply, member, change)
                for change in changed._changes
            )
            embedding = replace(changed, _changes=tuple(changes))
        return embedding

    def chain(self, hook: Literal["logits", "inference"], logits: Tensor, ctx: Context) -> Tensor:
        for member in self.having(hook):
            changed = call(member, hook, logits=logits, ctx=ctx)
            if changed is not None:
                _check(member, hook, changed, like=logits)
                logits = changed.masked_fill(~ctx.mask[:, None], PADDING_LOGIT)
        return logits

    def prepare(self, run: Preparation) -> None:
        for member in self.having("prepare"):
            call(member, "prepare", run=run)

    def targets(self, targets: Targets, ctx: Context) -> Targets:
        for member in self.having("targets"):
            if (changed := call(member, "targets", targets=targets, ctx=ctx)) is None:
                continue
            if not isinstance(changed, Targets):
                raise _wrong(member, "targets", changed, "a Targets")
            _check(member, "targets", changed.distribution, like=targets.distribution)
            _check(member, "targets", changed.weights, like=targets.weights)
            targets = changed.with_distribution(changed.distribution.where(ctx.mask[:, None], 0))
        return targets

    def views(self, ctx: Context) -> Tensor | None:
        for member in self.having("views"):
            orders: Tensor | None = call(member, "views", ctx=ctx)
            if orders is not None and not (
                isinstance(orders, Tensor)
                and (orders.shape[1:], orders.dtype) == (ctx.mask.shape, torch.int64)
                and len(orders)
            ):
                raise _wrong(member, "views", orders, "int64 indices of shape [views, windows, tokens]")
            return orders
        return None

    def orders(self, example: Example) -> list[tuple[int, ...]]:
        """The distinct orders in which the documents are read. Plugins are not told which are gold."""
        documents = [Document(document.text, document.title) for document in example.documents or ()]
        orders = [tuple(range(len(documents)))]
        for member in self.having("orders") if documents else ():
            orders = [
                tuple(order[number] for number in inner)
                for order in orders
                for inner in _orders(
                    member, replace(example, answers=()).with_documents(documents[n] for n in order)
                )
            ]
        return list(dict.fromkeys(orders))

    def losses(self, logits: Tensor, ctx: Context) -> dict[str, Tensor]:
        """Each plugin's terms, as means over the batch."""
        terms = {}
        for member in self.having("loss"):
            for name, term in named_tensors(member, "loss", logits, ctx).items():
                if term.shape not in (logits.shape[:1], ()):
                    raise _wrong(member, "loss", term, f"one value for each of the {len(logits)} windows")
                if not term.is_floating_point():
                    raise _wrong(member, "loss", term, "a float tensor")
                terms[f"{member.name}.{name}"] = term.mean()
        return terms

    def tally(self, losses: Tensor, ctx: Context) -> None:
        for member in self.having("tally"):
            totals = self.totals.setdefault(member.name, {})
            for name, value in named_tensors(member, "tally", losses, ctx).items():
                if name in totals and totals[name].shape != value.shape:
                    raise _wrong(member, "tally", value, f"the same shape for '{name}' in every batch")
                totals[name] = value.detach().float() + totals.get(name, 0)

    @torch.no_grad()
    def step(self, *, distributed: bool = False) -> None:
        """Call after each optimizer step. `distributed` adds up the totals of all processes."""
        by_plugin, self.totals = self.totals, {}
        for member in self.having("step"):
            totals = by_plugin.get(member.name, {})
            for name in sorted(totals) if distributed else ():
                torch.distributed.all_reduce(totals[name])
            call(member, "step", totals=totals)

    def saved_state(self) -> dict[str, Tensor]:
        return {
            f"{m.name}/{key}": value for m in self.members for key, value in m.plugin.state_dict().items()
        }


def names(members: Iterable[LoadedPlugin]) -> str:
    return " and ".join(f"'{member.name}'" for member in members)


def restore(member: LoadedPlugin, state: Mapping[str, Tensor]) -> None:
    """Give a plugin its part of a `PluginStack.saved_state`."""
    prefix = f"{member.name}/"
    try:
        member.plugin.load_state_dict(
            {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
        )
    except RuntimeError as error:
        raise DebiasQAError(
            f"The saved state of plugin '{member.name}' does not fit it: {' '.join(str(error).split())}"
        ) from error


def call(member: LoadedPlugin, hook: str, **arguments: object) -> Any:
    impl = member.hooks[hook]
    with blaming(member.name, f"failed in {hook}()"):
        return impl.function(
            *(arguments[name] for name in impl.argnames), **{name: arguments[name] for name in impl.keywords}
        )


def named_tensors(member: LoadedPlugin, hook: str, given: Tensor, ctx: Context) -> Mapping[str, Tensor]:
    """`given` is the hook's first argument: its logits, or its losses."""
    returned = call(member, hook, logits=given, losses=given, ctx=ctx)
    if returned is None:
        return {}
    if not (isinstance(returned, Mapping) and all(isinstance(value, Tensor) for value in returned.values())):
        raise _wrong(member, hook, returned, "a dict of tensors")
    return returned


def _is_whole_model(module: nn.Module) -> bool:
    return hasattr(module, "save_pretrained")


def _orders(member: LoadedPlugin, example: Example) -> list[list[int]]:
    numbers = range(len(example.documents or ()))
    returned = call(member, "orders", example=example)
    with suppress(TypeError):
        orders = [list(map(operator.index, order)) for order in ([numbers] if returned is None else returned)]
        if orders and all(0 < len(order) == len(set(order).intersection(numbers)) for order in orders):
            return orders
    raise _wrong(member, "orders", returned, "a list of orders, each with distinct indices of documents")


def _apply(member: LoadedPlugin, change: Callable[[Tensor], Tensor], vectors: Tensor) -> Tensor:
    with blaming(member.name, "failed in embed()"):
        changed = change(vectors)
    _check(member, "embed", changed, like=vectors)
    return changed


def _check(member: LoadedPlugin, hook: str, returned: object, *, like: Tensor) -> None:
    if _describe(returned) != _describe(like):
        raise _wrong(member, hook, returned, _describe(like))


def _wrong(member: LoadedPlugin, hook: str, returned: object, expected: str) -> DebiasQAError:
    return DebiasQAError(
        f"Plugin '{member.name}' returned {_describe(returned)} from {hook}(), not {expected}."
    )


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a {value.dtype} tensor of shape {list(value.shape)} on {value.device}"
    return f"a {type(value).__name__}"
