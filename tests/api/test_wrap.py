import pickle

import pytest
import torch
from transformers import Trainer, TrainingArguments

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._data.corpus import load
from debiasqa._model.prior import AnswerPrior
from tests import tiny
from tests.helpers import with_hook


def trainer_for(wrapped, folder, held_out=None, **arguments):
    arguments = TrainingArguments(folder, use_cpu=True, report_to=[], disable_tqdm=True, **arguments)
    return Trainer(
        wrapped.model,
        arguments,
        train_dataset=wrapped.dataset,
        data_collator=wrapped.collator,
        eval_dataset=held_out,
        compute_metrics=wrapped.compute_metrics,
        callbacks=[wrapped.callback],
    )


def wrap(recipe, model=None, **settings):
    model = model or tiny.model(dropout=False)
    return debiasqa.wrap(model, tiny.tokenizer(), train=recipe["train"], max_length=64, **settings)


def test_the_trainers_loss_and_gradients_are_ours(recipe, tmp_path):
    wrapped = wrap(recipe, plugins="lm,er,reweight")
    ours, examples = tiny.System("lm,er,reweight"), load(recipe["train"]).examples
    ours.model.load_state_dict(wrapped.model.hooked.state_dict())
    ours.prior = AnswerPrior(ours.windows(examples))
    loss = sum(ours.losses(tiny.batch(ours, examples)).values())
    loss.backward()

    # One step of plain gradient descent, over all the windows, moves each weight by its gradient.
    step = {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0, "max_steps": 1, "save_strategy": "no"}
    trained = trainer_for(
        wrapped, tmp_path, per_device_train_batch_size=5, gradient_accumulation_steps=5, **step
    ).train()
    assert trained.training_loss == pytest.approx(loss.item(), rel=1e-5)
    for before, after in zip(ours.model.parameters(), wrapped.model.parameters(), strict=True):
        torch.testing.assert_close(before - after, before.grad, atol=1e-5, rtol=1e-3)


def test_the_model_and_the_plugins_train_and_the_saved_run_predicts(recipe, tmp_path):
    model = tiny.model()
    wrapped = wrap(
        recipe, model, plugins="lm,rotate,cfeqa", options={"cfeqa.alpha": 1, "lm.offset": 1}, epochs=2
    )
    assert len(wrapped.dataset) == 50
    before = [parameter.detach().clone() for parameter in wrapped.model.parameters()]
    trainer_for(
        wrapped, tmp_path / "trainer", num_train_epochs=1, train_sampling_strategy="group_by_length"
    ).train()
    result = wrapped.save(tmp_path / "run", eval=recipe["eval"])

    saved = tiny.weights(tmp_path / "run")
    assert torch.equal(saved["qa_outputs.weight"], model.qa_outputs.weight)
    assert not torch.equal(saved["qa_outputs.weight"], tiny.model().qa_outputs.weight)
    assert saved["lm/gate.bias"] != before[-1] == 1
    assert saved["cfeqa/mean"].any()
    assert result["config"]["options"].items() >= {"cfeqa.alpha": 1, "lm.offset": 1}.items()
    answers = debiasqa.predict(tmp_path / "run", input=recipe["eval"], whole_words=False)["answers"]
    assert {answer["id"]: answer["text"] for answer in answers} == tiny.predictions(tmp_path / "run")


def test_the_trainers_mixed_precision(recipe, tmp_path):
    losses = [
        trainer_for(wrap(recipe, plugins="bp,er"), tmp_path, bf16=lowered, max_steps=1).train().training_loss
        for lowered in (False, True)
    ]
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.02)


def test_a_plain_loop_with_a_named_teacher(recipe, finished):
    wrapped = wrap(recipe, plugins="confreg", options={"confreg.teacher": str(finished[0])})
    optimizer = torch.optim.AdamW(wrapped.model.parameters(), lr=1e-2)
    [batch] = torch.utils.data.DataLoader(wrapped.dataset, 25, collate_fn=wrapped.collator)
    losses = []
    for _ in range(10):
        optimizer.zero_grad()
        losses.append(wrapped.model(**batch)["loss"])
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"plugins": "confreg"}, "trains no teacher"),
        ({"lr": 0.1}, "no setting 'lr'"),
        ({"model": "bert"}, "takes a loaded model"),
    ],
)
def test_mistakes(recipe, settings, message):
    with pytest.raises(DebiasQAError, match=message):
        wrap(recipe, **settings)


def test_a_second_wraps_data_set_gives_its_own_loss(recipe):
    model, options = tiny.model(dropout=False), {"lm.shortcut": "overlap"}
    first, second = (
        debiasqa.wrap(model, tiny.tokenizer(), train=recipe[role], plugins="lm", options=options)
        for role in ("train", "eval")
    )
    items = [second.dataset[row] for row in range(4)]
    batch = pickle.loads(pickle.dumps(first.collator))(items)
    assert [ids[mask].tolist() for ids, mask in zip(batch["input_ids"], batch["mask"], strict=True)] == [
        item["input_ids"] for item in items
    ]
    second.model.load_state_dict(first.model.state_dict())
    second.model.prior = first.model.prior
    assert first.model(**batch)["loss"] == second.model(**second.collator(items))["loss"]
    with pytest.raises(debiasqa.DebiasQAError, match="data set of one"):
        first.collator([first.dataset[0], items[0]])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_checkpoint_trains_with_gradient_checkpointing(recipe, tmp_path, dtype):
    weights = []
    for checkpointing in (False, True):
        model = tiny.model(dropout=False).to(dtype)
        trainer_for(
            wrap(recipe, model, plugins="er"), tmp_path, max_steps=2, gradient_checkpointing=checkpointing
        ).train()
        assert (
            any(
                value
                for name, value in vars(model.bert.encoder.layer[0]).items()
                if name.endswith("_checkpointing")
            )
            is checkpointing
        )
        weights.append(model.bert.encoder.layer[0].output.dense.weight)
    torch.testing.assert_close(*weights)


def test_hooks_stay_in_float32_under_mixed_precision(recipe, tmp_path):
    seen, model = [], tiny.model()
    model.bert.encoder.layer[0].intermediate.register_forward_hook(lambda *given: seen.append(given[2].dtype))
    watching = with_hook("loss", lambda self, logits: seen.append((logits @ logits.mT).dtype))
    trainer_for(wrap(recipe, model, plugins=[watching]), tmp_path, bf16=True, max_steps=1).train()
    assert seen == [torch.bfloat16, torch.float32]


def test_data_parallel_is_refused_with_the_remedy(recipe):
    with pytest.raises(DebiasQAError, match="torchrun"):
        wrap(recipe).model._replicate_for_data_parallel()


def test_validation_gives_the_saved_runs_f1_and_the_run_ranks_beside_a_baseline(recipe, tiny_model, tmp_path):
    model = type(tiny.model()).from_pretrained(tiny_model)
    wrapped = wrap(recipe, model, plugins="groupdro")
    arguments = {
        "learning_rate": 1e-3,
        "per_device_train_batch_size": 6,
        "num_train_epochs": 2,
        "warmup_steps": 0.05,
    }
    held_out = wrapped.eval_dataset(recipe["eval"], max_eval=9)
    trainer = trainer_for(
        wrapped, tmp_path / "trainer", held_out, seed=7, per_device_eval_batch_size=4, **arguments
    )
    trainer.train()
    result = wrapped.save(tmp_path / "runs/mine", eval=recipe["eval"], max_eval=9)
    assert trainer.evaluate()["eval_f1"] == result["scores"]["test"]["all"]["f1"] > 0
    assert (result["seed"], result["training"]["steps"]) == (7, 10)
    assert tiny.weights(tmp_path / "runs/mine")["groupdro/log_weights"].any()
    with pytest.raises(DebiasQAError, match=r"wrapped\.eval_dataset"):
        trainer.evaluate(wrapped.dataset)
    debiasqa.run(out=tmp_path / "runs/baseline", max_eval=9, **recipe)
    rows = debiasqa.leaderboard(tmp_path / "runs")["rows"]
    assert {(row["board"], row["plugins"], row["delta_f1"] is None) for row in rows} == {
        (1, "groupdro", False),
        (1, "none", True),
    }


@pytest.mark.parametrize(("has_head", "threshold"), [(True, 0), (False, None)])
def test_a_run_from_a_foreign_qa_checkpoint_saves_its_threshold(recipe, tmp_path, has_head, threshold):
    model = tiny.model()
    (model if has_head else model.bert).save_pretrained(tmp_path / "start")
    wrapped = wrap(recipe, type(model).from_pretrained(tmp_path / "start"))
    assert wrapped.save(tmp_path / "run")["null_threshold"] == threshold


def test_training_questions_stay_out_of_the_saved_scores_and_of_later_ones(recipe, tmp_path, caplog):
    trained_on, unseen = tiny.examples(5, seed=1), tiny.examples(13, seed=2)
    mixed = tiny.write_rows(tmp_path / "test.jsonl", trained_on + unseen)
    saved = wrap(recipe).save(tmp_path / "run", eval=mixed)
    assert "5 of the 18 questions of test" in caplog.text
    assert set(tiny.predictions(tmp_path / "run")) == {example.id for example in unseen}
    later = debiasqa.evaluate(tmp_path / "run", eval=mixed)
    for result in (saved, later):
        assert result["scores"]["test"]["all"]["n"] == 13
        assert result["data"]["eval/test"]["seen_left_out"] == 5


def test_scores_on_the_training_set_itself_are_marked_as_no_test(recipe, tmp_path):
    result = wrap(recipe).save(tmp_path, eval=recipe["train"])
    assert result["data"]["eval/train"]["all_seen"]
    assert result["saw_eval_inputs"]


def test_the_saved_settings_are_those_of_a_run(finished, recipe, tmp_path):
    assert wrap(recipe).save(tmp_path)["config"].keys() == finished[1]["config"].keys()


def test_a_loop_without_the_callback_claims_no_recipe(recipe, tmp_path):
    wrapped = wrap(recipe, plugins="lm")
    wrapped.model(**wrapped.collator([wrapped.dataset[0]]))
    result = wrapped.save(tmp_path, eval=recipe["eval"])
    assert (result["config"]["lr"], result["seed"]) == (None, 0)
    assert len(debiasqa.leaderboard(tmp_path)["rows"]) == 1


def test_a_plugin_that_misses_the_optimizers_steps_stops_the_training_and_the_saving(recipe, tmp_path):
    wrapped = wrap(recipe, plugins="groupdro")
    trainer = trainer_for(wrapped, tmp_path / "trainer", max_steps=50)
    trainer.remove_callback(wrapped.callback)
    with pytest.raises(DebiasQAError, match=r"'groupdro' is not told.*callbacks=\[wrapped.callback\]"):
        trainer.train()
    assert trainer.state.global_step == 2
    with pytest.raises(DebiasQAError, match="'groupdro' is not told"):
        wrapped.save(tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_heavy_accumulation_is_not_taken_for_missed_steps(recipe, tmp_path):
    wrapped = wrap(recipe, plugins="groupdro", epochs=5)
    sizes = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 110, "max_steps": 4}
    trainer_for(wrapped, tmp_path, **sizes).train()
    assert (wrapped.model.steps, wrapped.model.batches) == (4, 250)
