"""LoRA and similar adapters, which are merged into the model's weights as it loads."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from debiasqa._model.pretrained import Pretrained, load_model, read_tokenizer, untrained
from debiasqa._util.errors import DebiasQAError, first_line, optional
from debiasqa._util.hub import Loading, model_file, read_model

_QUESTION_ANSWERING = "QUESTION_ANS"


def load_adapter(name: str, *, trained: bool, tokenizer: Any, loading: Loading) -> Pretrained:
    """A folder or a Hub repository that holds an adapter, on the base model that it names."""
    peft = optional("peft", "peft")

    def read(place: str, **where: Any) -> tuple[Any, dict[str, Any]]:
        return peft.PeftConfig.from_pretrained(place, **where), peft.load_peft_weights(place, "cpu", **where)

    config, weights = read_model(name, read, loading.access)
    _check_mergeable(config)
    if not (base_name := config.base_model_name_or_path):
        raise DebiasQAError(
            f"'{name}' names no base model. Set base_model_name_or_path in its adapter_config.json."
        )
    if tokenizer is None and model_file(name, "tokenizer_config.json", loading.access):
        tokenizer = read_model(name, read_tokenizer, loading.access)
    if config.revision and not Path(base_name).is_dir():
        base_name += f"@{config.revision}"
    access = {key: value for key, value in loading.access.items() if key not in ("revision", "subfolder")}
    try:
        base = load_model(
            base_name, trained=False, tokenizer=tokenizer, loading=replace(loading, access=access)
        )
    except DebiasQAError as error:
        raise DebiasQAError(f"'{name}' is an adapter, and its base model does not load. {error}") from error
    has_head = base.trained or any("qa_outputs.weight" in key for key in weights)
    if trained and not has_head:
        raise untrained(name)
    try:
        adapted = peft.PeftModel(base.model, config)
        report = peft.set_peft_model_state_dict(adapted, weights)
        if report.unexpected_keys:
            raise ValueError(f"it has no place for {report.unexpected_keys[0]}")
        if missing := [key for key in report.missing_keys if ".lora_" in key]:
            raise ValueError(f"the adapter has no weights for {missing[0]}")
    except (KeyError, RuntimeError, ValueError) as error:
        raise DebiasQAError(
            f"The adapter '{name}' does not fit {base_name} ({first_line(error)})."
        ) from error
    return replace(base, model=unwrapped(adapted), trained=has_head)


def unwrapped(model: Any) -> Any:
    """The transformers model inside a `PeftModel`, with the adapter's layers in place."""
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
    """Tell whether such a `PeftModel` saved an adapter.

    It always writes `inference_mode` as true. A model that was trained after `add_adapter` writes false.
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
            model.set_submodule(name, layer.unload_and_optionally_merge_module(True, False, None))
    del model.peft_config
    model._hf_peft_config_loaded = False
    return model.requires_grad_(True)


def _check_mergeable(config: Any) -> None:
    if config.is_prompt_learning:
        raise DebiasQAError("An adapter that learns a prompt cannot be merged into a model. Use LoRA.")
