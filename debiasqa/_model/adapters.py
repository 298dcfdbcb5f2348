"""LoRA and similar adapters, which are merged into the model's weights as it loads."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from debiasqa._model.pretrained import Pretrained, load_model, read_tokenizer, untrained
from debiasqa._util.errors import DebiasQAError, first_line, optional
from debiasqa._util.hub import Loading, model_file, read_model

_QUESTION_ANSWERING = "QUESTION_ANS"


def load_adapter(
    name: str, *, trained: bool, tokenizer: Any, loading: Loading, allow_decoder: bool = False
) -> Pretrained:
    """Load an adapter from a folder or a Hub repository, on top of the base model that it names."""
    peft = optional("peft", "peft")
    config, weights = read_model(name, partial(_read_adapter, peft), loading.access)
    _check_mergeable(config)
    base_name = _base_name(name, config)
    if tokenizer is None and model_file(name, "tokenizer_config.json", loading.access):
        tokenizer = read_model(name, read_tokenizer, loading.access)

    # The revision and the subfolder say where the adapter is, and not where its base model is.
    access = {key: value for key, value in loading.access.items() if key not in ("revision", "subfolder")}
    base_loading = replace(loading, access=access)
    try:
        base = load_model(
            base_name, trained=False, tokenizer=tokenizer, loading=base_loading, allow_decoder=allow_decoder
        )
    except DebiasQAError as error:
        raise DebiasQAError(f"'{name}' is an adapter, and its base model does not load. {error}") from error

    has_head = base.trained or any("qa_outputs.weight" in key for key in weights)
    if trained and not has_head:
        raise untrained(name)
    try:
        adapted = _with_adapter(peft, base.model, config, weights)
    except (KeyError, RuntimeError, ValueError) as error:
        raise DebiasQAError(
            f"The adapter '{name}' does not fit {base_name} ({first_line(error)})."
        ) from error
    return replace(base, model=unwrapped(adapted), trained=has_head)


def _read_adapter(peft: Any, place: str, **where: Any) -> tuple[Any, dict[str, Any]]:
    """Return an adapter's config and its weights."""
    config = peft.PeftConfig.from_pretrained(place, **where)
    weights = peft.load_peft_weights(place, "cpu", **where)
    return config, weights


def _base_name(name: str, config: Any) -> str:
    """Return the name of the adapter's base model, with any revision that the adapter pins."""
    base_name: str | None = config.base_model_name_or_path
    if not base_name:
        raise DebiasQAError(
            f"'{name}' names no base model. Set base_model_name_or_path in its adapter_config.json."
        )
    if config.revision and not Path(base_name).is_dir():
        return f"{base_name}@{config.revision}"
    return base_name


def _with_adapter(peft: Any, model: Any, config: Any, weights: dict[str, Any]) -> Any:
    """Return a `PeftModel` with these weights, or raise ValueError if any is left over or missing."""
    adapted = peft.PeftModel(model, config)
    report = peft.set_peft_model_state_dict(adapted, weights)
    if report.unexpected_keys:
        raise ValueError(f"it has no place for {report.unexpected_keys[0]}")
    missing = [key for key in report.missing_keys if ".lora_" in key]
    if missing:
        raise ValueError(f"the adapter has no weights for {missing[0]}")
    return adapted


def unwrapped(model: Any) -> Any:
    """Return the transformers model inside a `PeftModel`, with the adapter's layers in place."""
    if not hasattr(model, "active_peft_config"):
        return model
    _check_mergeable(model.active_peft_config)
    return model.get_base_model()


def drops_token_types(model: Any) -> bool:
    """Tell whether a loaded model is a `PeftModel` for question answering, which passes no token types on."""
    if hasattr(model, "active_peft_config"):
        return isinstance(model, optional("peft", "peft").PeftModelForQuestionAnswering)
    configs = getattr(model, "peft_config", {}).values()
    is_from_disk = any(
        config.task_type == _QUESTION_ANSWERING and config.inference_mode for config in configs
    )
    if is_from_disk and getattr(model.config, "type_vocab_size", 0) > 1:
        raise DebiasQAError(
            "transformers loaded this model's adapter, which hides whether it was trained with token types. "
            "Pass the adapter's folder or name, or load it with peft.PeftModel.from_pretrained."
        )
    return False


def saved_without_token_types(name: str, loading: Loading) -> bool:
    """Tell whether an adapter was saved by a `PeftModel` for question answering, which uses no token types.

    Such a model writes `inference_mode` as true. One that was trained after `add_adapter` writes false.
    """
    file = model_file(name, "adapter_config.json", loading.access)
    config = json.loads(file.read_bytes()) if file else {}
    return config.get("task_type") == _QUESTION_ANSWERING and bool(config.get("inference_mode"))


def merged(model: Any) -> Any:
    """Turn a model with adapter layers into a plain one, in place. peft does that only for a `PeftModel`."""
    if not hasattr(model, "peft_config"):
        return model
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.other import AuxiliaryTrainingWrapper

    for name, layer in reversed(list(model.named_modules())):
        if isinstance(layer, BaseTunerLayer):
            if not (layer.merged or layer.disable_adapters):
                layer.merge()
            model.set_submodule(name, layer.get_base_layer())
        elif isinstance(layer, AuxiliaryTrainingWrapper):  # A layer that was trained whole, such as the head.
            plain = layer.unload_and_optionally_merge_module(merge=True, safe_merge=False, adapter_names=None)
            model.set_submodule(name, plain)
    del model.peft_config
    model._hf_peft_config_loaded = False
    return model.requires_grad_(True)


def _check_mergeable(config: Any) -> None:
    if config.is_prompt_learning:
        raise DebiasQAError("An adapter that learns a prompt cannot be merged into a model. Use LoRA.")
