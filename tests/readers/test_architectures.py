"""A model trains from its own weights and reads both ways, or it is refused."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, T5EncoderModel

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._model import pretrained
from debiasqa._model.backbone import reads_one_way
from debiasqa._model.loading import PretrainedLoader
from debiasqa._model.runtime import Runtime
from debiasqa._windows.batching import collate
from tests import tiny

SIZES = {
    "llama": {"num_key_value_heads": 2},
    "qwen2": {"num_key_value_heads": 2},
    "t5": {"d_kv": 8, "d_ff": 32, "num_decoder_layers": 2, "decoder_start_token_id": 1},
    "bart": {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "decoder_attention_heads": 2, "decoder_layers": 2},
}


def model(architecture, **changes):
    return tiny.model(architecture, **SIZES.get(architecture, {}) | changes)


def save(folder, model):
    pretrained.Pretrained(model, tiny.tokenizer(), None).save(folder)
    return folder


def edit_weights(folder, edit):
    file = folder / "model.safetensors"
    save_file(edit(load_file(file)), file, {"format": "pt"})


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gpt2"])
def test_a_decoder_is_refused_with_or_without_a_head(recipe, tmp_path, architecture):
    with_head = model(architecture)
    language_model = AutoModelForCausalLM.from_config(with_head.config)
    for given in (
        {"model": save(tmp_path / "plain", language_model)},
        {"model": language_model, "tokenizer": tiny.tokenizer()},
    ):
        with pytest.raises(DebiasQAError, match=rf"is a decoder \({architecture}\).*openai:NAME"):
            debiasqa.run(out=tmp_path / "run", **recipe | given)
    with pytest.raises(DebiasQAError, match="is a decoder"):
        Answerer(save(tmp_path / "head", with_head))
    with pytest.raises(DebiasQAError, match="is a decoder"):
        debiasqa.wrap(with_head, tiny.tokenizer(), train=recipe["train"])


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        *((name, {}) for name in ("bert", "modernbert", "albert", "llama", "gpt2", "t5", "bart")),
        ("bert", {"is_decoder": True}),
    ],
    ids=str,
)
def test_a_model_counts_as_a_decoder_if_its_first_token_cannot_see_the_last(architecture, changes):
    built = model(architecture, **changes).eval()
    first, second = built(input_ids=torch.tensor([[2, 8, 3, 9], [2, 8, 3, 10]])).start_logits[:, 0]
    assert reads_one_way(built.config) == bool((first - second).abs() < 1e-6)


def test_xlnet_reads_both_ways_though_it_can_generate():
    assert not reads_one_way(AutoConfig.for_model("xlnet"))


def test_a_stored_run_of_a_decoder_opens(recipe, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pretrained, "refuse_decoder", lambda *_: None)
        result = debiasqa.run(out=tmp_path / "run", **recipe | {"model": save(tmp_path / "a", model("gpt2"))})
    assert debiasqa.evaluate(tmp_path / "run", eval=recipe["eval"])["scores"] == result["scores"]


@pytest.mark.parametrize("architecture", ["bert", "t5"])
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda weights: {f"module.{key}": value for key, value in weights.items()}, r"as module\."),
        (lambda weights: {k: v for k, v in weights.items() if ".1." not in k}, "weights are complete"),
        (lambda weights: {k: v[:3].clone() if ".1." in k else v for k, v in weights.items()}, "config.json"),
    ],
    ids=["prefixed", "missing", "misshapen"],
)
def test_an_encoder_weight_is_never_left_random(recipe, tmp_path, architecture, edit, message):
    edit_weights(save(tmp_path / "start", model(architecture)), edit)
    with pytest.raises(DebiasQAError, match=f"would be random.*{message}"):
        debiasqa.run(out=tmp_path / "run", **recipe | {"model": tmp_path / "start"})


@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, "t5", "bart"])
def test_an_encoder_without_a_head_keeps_every_weight(tmp_path, architecture):
    encoder = AutoModel.from_config(model(architecture).config)
    for given in (encoder, save(tmp_path, encoder)):
        loaded = PretrainedLoader(given, tiny.tokenizer()).load(trained=False)
        assert not loaded.trained
        weights = loaded.model.base_model.state_dict()
        assert all(
            value.equal(encoder.state_dict()[key])
            for key, value in weights.items()
            if "qa_outputs" not in key
        )


def test_a_loaded_encoder_that_lacks_a_part_is_refused():
    short = tiny.model().bert
    del short.encoder.layer[1]
    for encoder in (short, T5EncoderModel(model("t5").config)):
        with pytest.raises(DebiasQAError, match="would be random"):
            PretrainedLoader(encoder, tiny.tokenizer()).load(trained=False)


@pytest.mark.parametrize(("architecture", "precision"), [("t5", "fp32"), ("t5", "bf16"), ("bart", "fp32")])
def test_plugins_get_the_states_that_an_encoder_decoders_head_reads(monkeypatch, architecture, precision):
    monkeypatch.setitem(tiny.ARCHITECTURES, architecture, SIZES[architecture])
    system = tiny.System("lm", architecture=architecture, runtime=Runtime(torch.device("cpu"), precision))
    batch = tiny.batch(system, tiny.examples(3))
    encoded = system.network.backbone(batch, None)
    torch.testing.assert_close(system.pretrained.model.qa_outputs(encoded.hidden).mT, encoded.logits)
    system.losses(batch)["span"].backward()
    assert system.stack.plugins[0].gate.weight.grad.any()
    system.model.eval()
    arrays = collate(*batch.source)
    assert (system.network.for_answering().logits([], arrays) == system.network.logits([], arrays)).all()
