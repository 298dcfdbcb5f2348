import pytest

import debiasqa
from debiasqa import DebiasQAError
from tests import tiny
from tests.helpers import edit, example, read, unanswerable


def test_a_failed_reply_is_wrong_even_where_there_is_no_answer(chat, tmp_path):
    examples = [*map(example, range(39)), unanswerable("u")]
    all_but_one = pytest.approx(100 * 39 / 40)
    data, out = tiny.write_rows(tmp_path / "dev.jsonl", examples), tmp_path / "out"
    chat.reply = lambda prompt: " " if "Nobody says" in prompt else "item01"
    scores = debiasqa.evaluate("openai:mock", eval=data, out=out)["scores"]["dev"]
    assert (scores["unanswerable"]["f1"], scores["all"]["em"]) == (0, all_but_one)
    spans = read(out, "spans")["sets"]["dev"]
    assert (spans["failed"], spans["f1"][-1]) == (["u"], 0)
    assert debiasqa.score(data, out / "predictions/dev.json")["scores"]["dev"]["all"]["f1"] == all_but_one
    assert debiasqa.leaderboard(out, verify=True)["verified"] == 1

    right = {e.id: "item01" if e.answers else "" for e in examples}
    assert debiasqa.compare(out, right)["sets"]["dev"]["all"]["f1"]["a"] == all_but_one
    (out / "questions/dev.jsonl").unlink()
    [changed] = debiasqa.compare(out, right)["sets"]["dev"]["changed"]
    assert changed["a"] == {"text": None, "f1": 0}

    edit(out / "spans.json", lambda document: document["sets"]["dev"].pop("failed"))
    with pytest.raises(DebiasQAError, match="its predictions give"):
        debiasqa.leaderboard(out, verify=True)
