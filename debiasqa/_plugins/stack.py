"""Several plugins, called as one. `call` is the one place where a hook is run."""

from __future__ import annotations

import logging
import operator
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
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
    """The plugins of a run, with a method for each hook.

    Each method calls the plugins in their declared order, checks what they return, and names the plugin
    that goes wrong.
    """

    def __init__(self, members: Iterable[LoadedPlugin] = ()) -> None:
        super().__init__()
        self.members = sorted(members, key=lambda member: (member.plugin.order, member.name))
        self.plugins = nn.ModuleList(member.plugin for member in self.members)
        self.totals: dict[str, dict[str, Tensor]] = {}
        """By plugin, the sums of what its hook `tally` has returned since the last optimizer step."""
        _check_claims(self.members)

    def train(self, mode: bool = True) -> Self:
        """Set the plugins' mode. A frozen model in a plugin is not being trained, so it gets no dropout."""
        super().train(mode)
        for model in filter(_is_whole_model, self.modules()):
            if not any(parameter.requires_grad for parameter in model.parameters()):
                model.eval()
        return self

    def having(self, hook: str) -> list[LoadedPlugin]:
        """List the plugins that implement a hook, in the order in which they are called."""
        members = [member for member in self.members if hook in member.hooks]
        return sorted(members, key=lambda member: member.hooks[hook].rank)

    @property
    def inference(self) -> list[LoadedPlugin]:
        """List the inference plugins, which can be added to a trained model or taken from it."""
        return [member for member in self.members if member.role.is_inference]

    @property
    def ordering_sentences(self) -> list[LoadedPlugin]:
        """List the plugins whose hook `orders` also takes the sentences of one passage."""
        return [member for member in self.having("orders") if type(member.plugin).orders_sentences is True]

    @property
    def unmeasured(self) -> list[LoadedPlugin]:
        """List the plugins whose hook `measure` has yet to find the value of their option."""
        return [member for member in self.having("measure") if member.options[member.plugin.measures] is None]

    def records(self) -> list[PluginRecord]:
        """Describe each plugin for a stored result."""
        return [member.record() for member in self.members]

    def without_inference(self) -> PluginStack:
        """Return a stack that shares these plugins, except for the inference plugins."""
        return PluginStack(member for member in self.members if not member.role.is_inference)

    def setup(self, model: ModelInfo, lacks: Mapping[str, str | None]) -> None:
        """Set the plugins up for a model, and check that it has what they need.

        `lacks` has a key for each thing that a plugin can need. The value says why this model lacks the
        thing, or is None if the model has it.
        """
        for member in self.having("setup"):
            call(member, "setup", model=model)
        for member in self.members:
            if any(_is_whole_model(module) for module in member.plugin.modules()):
                logging.getLogger("debiasqa").warning(
                    "Plugin '%s' holds a whole model, which is saved with the run and each checkpoint. "
                    "For a teacher, call run.teacher() in the hook prepare().",
                    member.name,
                )
            for need in member.plugin.needs:
                reason = lacks.get(need, f"a plugin can need only {', '.join(lacks)}")
                if reason:
                    raise DebiasQAError(
                        f"Plugin '{member.name}' needs {need}, but {reason}. Use another model or plugin."
                    )

    def examples(self, examples: Sequence[Example], epoch: int, seed: int) -> Sequence[Example]:
        """Return the training examples for an epoch. That is `examples` itself if no plugin changes them."""
        for member in self.having("examples"):
            rng = random.Random(f"{seed} {epoch} {member.name}")
            changed = call(member, "examples", examples=tuple(examples), epoch=epoch, rng=rng)
            if changed is None:
                continue
            if not _are_examples(changed):
                raise _wrong_result(member, "examples", changed, "a list of one Example or more")
            examples = changed
        return examples

    def embed(self, embedding: Embedding, ctx: Context) -> Embedding:
        """Return how to embed a batch. That is `embedding` itself if no plugin changes it."""
        for member in self.having("embed"):
            acts_now = member.role.trains if ctx.phase == "train" else member.role.predicts
            if not acts_now:
                continue
            changed = call(member, "embed", embedding=embedding, ctx=ctx)
            if changed is None or changed is embedding:
                continue
            if not isinstance(changed, Embedding):
                raise _wrong_result(member, "embed", changed, "an Embedding")
            _check_tensor(member, "embed", changed.position_ids, like=embedding.position_ids)
            # The functions given to `Embedding.map` run later, inside the model. Each new one is wrapped,
            # so that a fault in it still names this plugin.
            changes = [
                change if change in embedding._changes else partial(_apply_change, member, change)
                for change in changed._changes
            ]
            embedding = replace(changed, _changes=tuple(changes))
        return embedding

    def chain(self, hook: Literal["logits", "inference"], logits: Tensor, ctx: Context) -> Tensor:
        """Pass the logits through each plugin's hook in turn. Padding keeps its low logit."""
        for member in self.having(hook):
            changed = call(member, hook, logits=logits, ctx=ctx)
            if changed is not None:
                _check_tensor(member, hook, changed, like=logits)
                logits = changed.masked_fill(~ctx.mask[:, None], PADDING_LOGIT)
        return logits

    def prepare(self, run: Preparation) -> None:
        """Let the plugins do the work that comes before training."""
        for member in self.having("prepare"):
            call(member, "prepare", run=run)

    def targets(self, targets: Targets, ctx: Context) -> Targets:
        """Pass the span loss's targets through each plugin in turn. Padding gets no share of them."""
        for member in self.having("targets"):
            changed = call(member, "targets", targets=targets, ctx=ctx)
            if changed is None:
                continue
            if not isinstance(changed, Targets):
                raise _wrong_result(member, "targets", changed, "a Targets")
            _check_tensor(member, "targets", changed.distribution, like=targets.distribution)
            _check_tensor(member, "targets", changed.weights, like=targets.weights)
            targets = changed.with_distribution(changed.distribution.where(ctx.mask[:, None], 0))
        return targets

    def views(self, ctx: Context) -> Tensor | None:
        """Return the orders in which to read each window's tokens, or None to read them once as they are."""
        members = self.having("views")
        if not members:
            return None
        [member] = members  # `_check_claims` allows only one.
        views: Tensor | None = call(member, "views", ctx=ctx)
        if views is not None and not _are_views(views, ctx):
            raise _wrong_result(member, "views", views, "int64 indices of shape [views, windows, tokens]")
        return views

    def orders(self, example: Example) -> list[tuple[int, ...]]:
        """Return the distinct orders in which to read a question's documents, or its passage's sentences."""
        # Plugins are told neither the answers nor which documents are gold.
        if example.documents is None:
            members = self.ordering_sentences
            documents = [Document(sentence) for sentence in example.sentences]
        else:
            members = self.having("orders")
            documents = [Document(document.text, document.title) for document in example.documents]
        orders = [tuple(range(len(documents)))]
        if not documents:
            return orders
        for member in members:
            new_orders = []
            for order in orders:
                reordered = replace(example, answers=()).with_documents(documents[index] for index in order)
                for places in _call_orders(member, reordered):
                    new_orders.append(tuple(order[place] for place in places))
            orders = new_orders
        return list(dict.fromkeys(orders))

    def losses(self, logits: Tensor, ctx: Context) -> dict[str, Tensor]:
        """Return the plugins' loss terms by "plugin.term", each as a mean over the batch."""
        terms = {}
        for member in self.having("loss"):
            for name, term in named_tensors(member, "loss", logits, ctx).items():
                if term.shape not in (logits.shape[:1], ()):
                    expected = f"one value for each of the {len(logits)} windows"
                    raise _wrong_result(member, "loss", term, expected)
                if not term.is_floating_point():
                    raise _wrong_result(member, "loss", term, "a float tensor")
                terms[f"{member.name}.{name}"] = term.mean()
        return terms

    def tally(self, losses: Tensor, ctx: Context) -> None:
        """Add the plugins' sums over one micro-batch to the totals that `step` will hand them."""
        for member in self.having("tally"):
            totals = self.totals.setdefault(member.name, {})
            for name, value in named_tensors(member, "tally", losses, ctx).items():
                if name in totals and totals[name].shape != value.shape:
                    raise _wrong_result(member, "tally", value, f"the same shape for '{name}' in every batch")
                totals[name] = value.detach().float() + totals.get(name, 0)

    @torch.no_grad()
    def step(self, *, distributed: bool = False) -> None:
        """Hand each plugin its totals after an optimizer step. `distributed` adds those of all processes."""
        totals_by_plugin = self.totals
        self.totals = {}
        for member in self.having("step"):
            totals = totals_by_plugin.get(member.name, {})
            if distributed:
                for name in sorted(totals):  # Every process must take them in the same order.
                    torch.distributed.all_reduce(totals[name])
            call(member, "step", totals=totals)

    def saved_state(self) -> dict[str, Tensor]:
        """Return the plugins' parameters and buffers, by "plugin/key"."""
        state = {}
        for member in self.members:
            for key, value in member.plugin.state_dict().items():
                state[f"{member.name}/{key}"] = value
        return state


def call(member: LoadedPlugin, hook: str, **arguments: object) -> Any:
    """Run one plugin's hook with those of `arguments` that it takes. Any error names the plugin."""
    impl = member.hooks[hook]
    with blaming(member.name, f"failed in {hook}()"):
        positional = [arguments[name] for name in impl.argnames]
        keywords = {name: arguments[name] for name in impl.keywords}
        return impl.function(*positional, **keywords)


def named_tensors(member: LoadedPlugin, hook: str, given: Tensor, ctx: Context) -> Mapping[str, Tensor]:
    """Run a hook that returns a dict of tensors. `given` is its first argument: `logits` or `losses`."""
    returned = call(member, hook, logits=given, losses=given, ctx=ctx)
    if returned is None:
        return {}
    if not (isinstance(returned, Mapping) and all(isinstance(value, Tensor) for value in returned.values())):
        raise _wrong_result(member, hook, returned, "a dict of tensors")
    return returned


def names(members: Iterable[LoadedPlugin]) -> str:
    """Name some plugins in a message, as in "'lm' and 'cfeqa'"."""
    return " and ".join(f"'{member.name}'" for member in members)


def restore(member: LoadedPlugin, state: Mapping[str, Tensor]) -> None:
    """Give a plugin its part of a `PluginStack.saved_state`."""
    prefix = f"{member.name}/"
    own_state = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    try:
        member.plugin.load_state_dict(own_state)
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise DebiasQAError(f"The saved state of plugin '{member.name}' does not fit it: {reason}") from error


def _check_claims(members: Iterable[LoadedPlugin]) -> None:
    """Refuse two plugins that claim the same job. Having the hook `views` is such a claim."""
    holders: dict[str, str] = {}
    for member in members:
        claims = list(member.plugin.claims)
        if "views" in member.hooks:
            claims.append("views")
        for claim in claims:
            holder = holders.setdefault(claim, member.name)
            if holder != member.name:
                raise DebiasQAError(
                    f"Plugins '{holder}' and '{member.name}' cannot be combined: "
                    f"each applies the {claim}. Choose one of them."
                )


def _is_whole_model(module: nn.Module) -> bool:
    """Tell whether a module is a transformers model, and not just a layer."""
    return hasattr(module, "save_pretrained")


def _are_examples(returned: object) -> bool:
    """Tell whether a hook returned a sequence of one example or more."""
    if not isinstance(returned, Sequence) or not returned:
        return False
    return all(isinstance(item, Example) for item in returned)


def _are_views(returned: object, ctx: Context) -> bool:
    """Tell whether a hook returned one view or more of the batch's tokens."""
    if not isinstance(returned, Tensor):
        return False
    return returned.dtype == torch.int64 and returned.shape[1:] == ctx.mask.shape and len(returned) > 0


def _call_orders(member: LoadedPlugin, example: Example) -> list[list[int]]:
    """Run one plugin's hook `orders`, and check what it returns."""
    count = len(example.documents or ())
    returned = call(member, "orders", example=example)
    if returned is None:
        return [list(range(count))]
    try:
        orders = [[operator.index(index) for index in order] for order in returned]
    except TypeError:  # They are not lists of whole numbers.
        orders = []
    if not orders or not all(_is_order(order, count) for order in orders):
        expected = "a list of orders, each with distinct indices of documents"
        raise _wrong_result(member, "orders", returned, expected)
    return orders


def _is_order(order: Sequence[int], count: int) -> bool:
    """Tell whether `order` names one or more of `count` documents, and none of them twice."""
    return len(order) > 0 and len(set(order)) == len(order) and all(0 <= index < count for index in order)


def _apply_change(member: LoadedPlugin, change: Callable[[Tensor], Tensor], vectors: Tensor) -> Tensor:
    """Run a function that a plugin gave to `Embedding.map`, and check what it returns."""
    with blaming(member.name, "failed in embed()"):
        changed = change(vectors)
    _check_tensor(member, "embed", changed, like=vectors)
    return changed


def _check_tensor(member: LoadedPlugin, hook: str, returned: object, *, like: Tensor) -> None:
    """Check that a hook returned a tensor with the type, shape and device of `like`."""
    if _describe(returned) != _describe(like):
        raise _wrong_result(member, hook, returned, _describe(like))


def _wrong_result(member: LoadedPlugin, hook: str, returned: object, expected: str) -> DebiasQAError:
    """Make the error for a hook that returned the wrong thing."""
    return DebiasQAError(
        f"Plugin '{member.name}' returned {_describe(returned)} from {hook}(), not {expected}."
    )


def _describe(value: object) -> str:
    """Describe a value by its type, and a tensor also by its shape and device."""
    if isinstance(value, Tensor):
        return f"a {value.dtype} tensor of shape {list(value.shape)} on {value.device}"
    return f"a {type(value).__name__}"
