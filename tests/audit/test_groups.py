"""How questions are grouped."""

from dataclasses import replace

import pytest

from debiasqa._audit.groups import group_questions
from tests.helpers import example


def grouped(questions, passage=None):
    examples = [replace(example(n, passage=passage), question=text) for n, text in enumerate(questions)]
    groups = group_questions(examples)
    assert sorted(one.id for group in groups for one in group.examples) == sorted(one.id for one in examples)
    return [(group.text, group.grouped_by, len(group.examples)) for group in groups]


def numbered(template, count):
    return [template.format(n) for n in range(count)]


def test_a_question_that_repeats_is_a_group_whatever_its_case_and_spaces():
    questions = ["What is  the total?", "what is the total?", "What is the total? ", "Who?", "Who?"]
    assert grouped(questions) == [("What is the total?", "text", 3), ("(other questions)", "rest", 2)]


def test_a_question_does_not_repeat_on_one_passage():
    assert grouped(["Who?"] * 5, passage="same") == [("(all questions)", "rest", 5)]


def test_others_go_by_the_longest_opening_that_ten_share():
    questions = numbered("How many x{}?", 12) + numbered("How y{}?", 11) + numbered("Who was z{}?", 9)
    assert grouped([*questions, "Who won?", "Why?"]) == [
        ("How many …", "opening", 12),
        ("How …", "opening", 11),
        ("Who …", "opening", 10),
        ("(other questions)", "rest", 1),
    ]


def test_questions_from_a_template_are_told_apart():
    questions = numbered("What is the total of invoice {}?", 11) + numbered(
        "What is the date of invoice {}?", 10
    )
    assert [text for text, _, _ in grouped(questions)] == [
        "What is the total of invoice …",
        "What is the date of invoice …",
    ]


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("谁建造了{}号桥？", "谁建造了 …"),
        ("{}号桥的主人是谁？", "… 号桥的主人是谁"),
        ("ใครสร้าง{}", "ใครสร้าง …"),
    ],
)
def test_text_without_spaces_is_grouped_at_either_end(template, text):
    assert [(label, count) for label, _, count in grouped(numbered(template, 10))] == [(text, 10)]


def test_one_thai_letter_is_no_opening_word():
    assert grouped(numbered("เ{}", 10)) == [("(all questions)", "rest", 10)]
