import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from debiasqa._evaluation.metrics import score_examples
from debiasqa._evaluation.threshold import best_null_threshold
from tests.helpers import example, unanswerable

RIGHT = "item01"


@pytest.mark.parametrize(
    ("answerable", "margins", "expected"),
    [
        ([True, True, False], [-3, 2, 4], 3),
        ([True, True], [1, 2], 3),
        ([False, False], [1, 2], 0),
        ([True, True, False, False], [-4, 2, 2, 2], -1),  # The tie at 2 cannot be split.
        ([True, False], [-math.inf, math.inf], 0),
        ([True, False], [1, math.nextafter(1, 2)], 1),
        ([], [], 0),
    ],
)
def test_worked_thresholds(answerable, margins, expected):
    examples = [example(i) if has else unanswerable(i) for i, has in enumerate(answerable)]
    assert best_null_threshold(examples, [RIGHT] * len(examples), margins) == expected


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(
        st.tuples(st.booleans(), st.sampled_from([RIGHT, "item01 here", "no", ""]), st.integers(-3, 3)),
        min_size=1,
        max_size=10,
    )
)
def test_no_threshold_beats_the_chosen_one(rows):
    examples = [example(i) if row[0] else unanswerable(i) for i, row in enumerate(rows)]
    _, texts, margins = zip(*rows, strict=True)

    def f1(threshold):
        answers = {str(i): "" if margin > threshold else text for i, (_, text, margin) in enumerate(rows)}
        return score_examples(examples, answers)["all"]["f1"]

    assert f1(best_null_threshold(examples, texts, margins)) == pytest.approx(max(map(f1, range(-4, 4))))
