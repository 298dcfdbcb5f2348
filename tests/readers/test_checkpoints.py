"""The kinds of checkpoint that people bring."""

import io
import pickle
import shutil
import sys

import peft
import pytest
import sentencepiece
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._readers.span.tokens import Tokens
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
    """For a passage of one word, from the model's own forward pass. A PeftModel's drops the token types."""
    model = getattr(model, "get_base_model", lambda: model)()
    output = model.eval()(**tiny.tokenizer()("what?", "oak", return_tensors="pt"))
    return pytest.approx((output.start_logits + output.end_logits)[0, -2].item(), abs=1e-5)


@pytest.mark.parametrize("how", ["PeftModel", "add_adapter"])
def test_an_adapter_answers_as_peft_does_loaded_and_from_its_folder(tiny_model, tmp_path, how):
    model = type(tiny.model()).from_pretrained(tiny_model)
    if how == "PeftModel":
        model = peft.get_peft_model(model, lora(task_type="QUESTION_ANS"))
    else:
        model.add_adapter(lora())
    for parameter in filter(lambda parameter: parameter.requires_grad, model.parameters()):
        parameter.data += 0.1
    model.save_pretrained(tmp_path)
    assert not (tmp_path / "config.json").exists()
    for answerer in (
        Answerer(model, tokenizer=tiny.tokenizer(), device="cpu"),
        Answerer(tmp_path, device="cpu"),
    ):
        assert answerer.answer("what?", "oak").logit == best_logit(model) != best_logit(tiny.model())


@pytest.mark.parametrize("how", ["PeftModel", "add_adapter"])
def test_wrap_trains_an_adapter_alone_and_saves_a_plain_run(recipe, tmp_path, how):
    model = tiny.model()
    model = peft.get_peft_model(model, lora()) if how == "PeftModel" else (model.add_adapter(lora()) or model)
    before = {name: parameter.clone() for name, parameter in model.named_parameters()}
    wrapped = debiasqa.wrap(model, tiny.tokenizer(), train=recipe["train"], plugins="lm")
    wrapped.model(**wrapped.collator([wrapped.dataset[0]]))["loss"].backward()
    torch.optim.SGD(wrapped.model.parameters(), 1).step()
    changed = {name for name, parameter in model.named_parameters() if not parameter.equal(before[name])}
    assert changed
    assert all("lora_" in name or "qa_outputs" in name for name in changed)
    wrapped.save(tmp_path)
    assert Answerer(tmp_path, device="cpu").answer("what?", "oak").logit == best_logit(model)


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
def test_a_squad_2_checkpoint_warns_once_until_it_may_abstain(caplog):
    name, context = "deepset/roberta-base-squad2", "The café seats 40. It opened in 1969."
    try:
        answerer = Answerer(name, device="cpu")
    except DebiasQAError:
        pytest.skip(f"{name} cannot be downloaded")
    assert (answerer.answer("When did it open?", context).text, caplog.text) == ("1969", "")
    assert all(answerer.answer("Who designed the bridge?", context).text for _ in range(2))
    assert caplog.text.count("`null_threshold=0`") == 1
    assert (
        Answerer(name, null_threshold=0, device="cpu").answer("Who designed the bridge?", context).text == ""
    )
