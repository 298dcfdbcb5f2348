import debiasqa
from tests import tiny


def test_a_run_without_a_threshold_is_not_scored_as_if_it_had_one(recipe, tmp_path):
    examples = tiny.examples(20, seed=4, unanswerable=0.5)
    data, run = tiny.write_rows(tmp_path / "test.jsonl", examples), tmp_path / "run"
    new_head = {"model": tiny.model().bert, "tokenizer": tiny.tokenizer(), "eval": data, "epochs": 1}
    result = debiasqa.run(out=run, **recipe | new_head)
    assert result["null_threshold"] is None
    evaluated = debiasqa.evaluate(run, eval=data)
    assert (evaluated["null_threshold"], evaluated["scores"]["test"]["unanswerable"]["em"]) == (None, 0)
    answers = debiasqa.predict(run, input=data, device="cpu")["answers"]
    assert {answer["id"]: answer["text"] for answer in answers} == tiny.predictions(run)
