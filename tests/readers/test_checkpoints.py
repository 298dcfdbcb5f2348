"""The kinds of checkpoint that people bring."""

import io
import pickle
import shutil
import sys

import peft
import pytest
import sentencepiece
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._windows.tokens import Tokens
from tests import tiny

PAIRS = [(e.question, e.context) for e in tiny.examples(4)]


def lora(**changes):
    settings = {
        "target_modules": ["query", "value"],
        "modules_to_save": ["qa_outputs"],
        "init_lora_weights": False,
    }
    return peft.LoraConfig(r=2, **settings | changes)


def logits(model, **given):
    return [answer.logit for answer in Answerer(model, device="cpu", **given).answer_many(PAIRS)]


def best_logit(model):
    """For a passage of one word, from the model's own forward pass."""
    output = model.eval()(**tiny.tokenizer()("what?", "oak", return_tensors="pt"))
    return pytest.approx((output.start_logits + output.end_logits)[0, -2].item(), abs=1e-5)


def our_logit(model, **given):
    return Answerer(model, device="cpu", null_threshold=1e6, **given).answer("what?", "oak").logit


def with_adapter(folder, how, task):
    model = type(tiny.model()).from_pretrained(folder)
    if how == "PeftModel":
        return peft.get_peft_model(model, lora(task_type=task))
    model.add_adapter(lora(task_type=task))
    return model


# Only a PeftModel with the task QUESTION_ANS drops the token types.
every_adapter = pytest.mark.parametrize(
    ("how", "task"), [(how, task) for how in ("PeftModel", "add_adapter") for task in ("QUESTION_ANS", None)]
)


@every_adapter
def test_an_adapter_answers_as_it_did_in_training_loaded_and_from_its_folder(tiny_model, tmp_path, how, task):
    model = with_adapter(tiny_model, how, task)
    for parameter in filter(lambda parameter: parameter.requires_grad, model.parameters()):
        parameter.data += 0.1
    model.save_pretrained(tmp_path)
    assert not (tmp_path / "config.json").exists()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    assert our_logit(model, tokenizer=tiny.tokenizer()) == best_logit(model) != best_logit(tiny.model())
    assert our_logit(tmp_path) == best_logit(model)
    torch.testing.assert_close(model.state_dict(), before)
    shutil.copytree(tiny_model, tmp_path, dirs_exist_ok=True)  # The adapter lies beside its base model.
    _, report = type(tiny.model()).from_pretrained(tmp_path, output_loading_info=True)
    if report["missing_keys"]:  # transformers 5.17 loses the adapter's head there.
        with pytest.raises(DebiasQAError, match="no trained span head"):
            our_logit(tmp_path)
    else:
        assert our_logit(tmp_path) == best_logit(model)


@every_adapter
def test_wrap_trains_an_adapter_alone_and_saves_a_plain_run(recipe, tmp_path, how, task):
    model = with_adapter(recipe["model"], how, task).eval()
    before = {name: parameter.clone() for name, parameter in model.named_parameters()}
    wrapped = debiasqa.wrap(model, tiny.tokenizer(), train=recipe["train"])
    batch = wrapped.collator([wrapped.dataset[0]])
    start, end = batch["labels"].T
    inputs = {"input_ids": batch["input_ids"], "token_type_ids": batch["token_types"]}
    loss = wrapped.model(**batch)["loss"]
    torch.testing.assert_close(loss, model(**inputs, start_positions=start, end_positions=end).loss)
    loss.backward()
    torch.optim.SGD(wrapped.model.parameters(), 1).step()
    changed = {name for name, parameter in model.named_parameters() if not parameter.equal(before[name])}
    assert changed
    assert all("lora_" in name or "qa_outputs" in name for name in changed)
    wrapped.save(tmp_path / "run")
    model.save_pretrained(tmp_path / "adapter")
    assert our_logit(tmp_path / "run") == best_logit(model)
    assert our_logit(tmp_path / "adapter") == best_logit(model)


@pytest.mark.slow
def test_what_is_saved_from_an_adapter_answers_as_it_did_in_training(recipe, tmp_path):
    model = with_adapter(recipe["model"], "PeftModel", "QUESTION_ANS")
    debiasqa.wrap(model, tiny.tokenizer(), train=recipe["train"]).save(tmp_path / "run")
    model.save_pretrained(tmp_path / "adapter")
    debiasqa.publish(tmp_path / "run", out=tmp_path / "published", audit="none")
    debiasqa.export(tmp_path / "adapter", out=tmp_path / "export")
    assert our_logit(tmp_path / "published") == best_logit(model)
    assert our_logit(tmp_path / "export") == best_logit(model)
    by_transformers = type(tiny.model()).from_pretrained(tmp_path / "published")
    assert best_logit(by_transformers).expected == best_logit(model)


def test_an_adapter_that_transformers_loaded_is_refused_if_token_types_are_in_doubt(tiny_model, tmp_path):
    with_adapter(tiny_model, "PeftModel", "QUESTION_ANS").save_pretrained(tmp_path)
    with pytest.raises(DebiasQAError, match=r"token types.*adapter's folder"):
        Answerer(type(tiny.model()).from_pretrained(tmp_path), tokenizer=tiny.tokenizer())


def test_an_adapter_that_lacks_weights_is_refused(tiny_model, tmp_path):
    with_adapter(tiny_model, "PeftModel", None).save_pretrained(tmp_path)
    file = tmp_path / "adapter_model.safetensors"
    save_file({key: value for key, value in load_file(file).items() if "query" not in key}, file)
    with pytest.raises(DebiasQAError, match=r"no weights for .*query\.lora_A"):
        Answerer(tmp_path)


def test_an_adapters_faults_are_named(tmp_path, monkeypatch):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    tiny.model().bert.save_pretrained(base)
    tiny.tokenizer().save_pretrained(base)
    model = type(tiny.model()).from_pretrained(base)
    peft.get_peft_model(model, lora(modules_to_save=None)).save_pretrained(adapter)
    with pytest.raises(DebiasQAError, match="no trained span head"):
        Answerer(adapter)
    tiny.save_model(base, num_hidden_layers=1)
    with pytest.raises(DebiasQAError, match=r"does not fit.*layer\.1"):
        Answerer(adapter)
    shutil.rmtree(base)
    with pytest.raises(DebiasQAError, match="its base model does not load"):
        Answerer(adapter)
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(DebiasQAError, match=r"needs peft.*\[peft\]"):
        Answerer(adapter)


def test_a_sentencepiece_vocabulary_alone_loads_or_names_its_extra(tmp_path, monkeypatch):
    tiny.model("deberta-v2", vocab_size=64).save_pretrained(tmp_path)
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(context for _, context in PAIRS),
        model_writer=pieces,
        vocab_size=40,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    (tmp_path / "spm.model").write_bytes(pieces.getvalue())
    assert Answerer(tmp_path, device="cpu").answer("what?", "oak").text == "oak"
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(DebiasQAError, match=r"needs sentencepiece.*\[sentencepiece\]"):
        Answerer(tmp_path)


@pytest.mark.parametrize("kind", ["wordpiece", "unigram"])
def test_text_never_becomes_a_special_token(kind):
    backend = tiny.tokenizer().backend_tokenizer
    if kind == "unigram":
        backend = Tokenizer(models.Unigram([(token, -1.0) for token in [*tiny.VOCABULARY, "a"]], 0))
        backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        backend.add_special_tokens(tiny.VOCABULARY[:5])
    example, tokens = tiny.example("oak [SEP] [CLS] [PAD] elm", question="what [SEP]?"), Tokens(backend, 1)
    for some in (tokens, pickle.loads(pickle.dumps(tokens))):
        [passage], [(head, _)] = some.passages([example]), some.heads([example], 64)
        assert set(passage[:, 0]) == {0, *map(tiny.VOCABULARY.index, ["oak", "elm"])}
        assert len(passage) == {"wordpiece": 11, "unigram": 5}[kind]
        assert head[:, 0].tolist().count(3) == 1


@pytest.mark.hub
def test_longformer_reads_a_passage_that_quotes_its_separator(unavailable):
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
    except OSError:
        unavailable("RoBERTa's tokenizer cannot be downloaded")
    model = tiny.model("longformer", vocab_size=len(tokenizer), attention_window=8)
    context = "Close the tag with </s> and go on."
    answer = Answerer(model, tokenizer=tokenizer, device="cpu", max_length=32).answer(
        "What is </s>?", context
    )
    assert answer.text == context[answer.start : answer.end]


@pytest.mark.parametrize("place", ["model.onnx", "onnx/model.onnx"])
def test_an_onnx_folder_of_another_tool_points_to_export(tiny_model, tmp_path, place):
    folder = shutil.copytree(tiny_model, tmp_path / "optimum")
    (folder / "onnx").mkdir()
    (folder / place).write_bytes(b"")
    assert logits(folder) == logits(tiny_model)
    (folder / "model.safetensors").unlink()
    with pytest.raises(DebiasQAError, match="`debiasqa export MODEL"):
        Answerer(folder)


@pytest.mark.hub
def test_a_squad_2_checkpoint_abstains_unless_told_not_to():
    name, context = "deepset/roberta-base-squad2", "The café seats 40. It opened in 1969."
    try:
        answerer = Answerer(name, device="cpu")
    except DebiasQAError:
        pytest.skip(f"{name} cannot be downloaded")
    assert answerer.answer("When did it open?", context).text == "1969"
    assert answerer.answer("Who designed the bridge?", context).text == ""
    assert Answerer(name, null_threshold=1e6, device="cpu").answer("Who designed the bridge?", context).text
