"""Lines as sentences. In these texts, ¦ marks where a sentence starts."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from debiasqa._data.corpus import load
from debiasqa._data.sentences import sentence_starts, splits_by_line

PROSE = (
    "The ferry leaves the north pier of Ardley Harbour at dawn on every working day. It carries about forty "
    "cars, and Marta Quill has been its captain since 1998. In winter the crossing takes two hours."
)
GERMAN = (
    "Die Fähre verlässt den Hafen von Ardley an jedem Werktag im Morgengrauen. Sie trägt etwa vierzig "
    "Wagen, und Marta Quill ist seit Jahren ihre Kapitänin. Im Winter dauert die Überfahrt zwei Stunden."
)


def marked(text, **options):
    plain = text.replace("¦", "")
    starts = sentence_starts(plain, **options)
    return "¦".join(plain[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \n"])
@pytest.mark.parametrize(
    "form",
    [
        "Name: Ida Roe\n¦City: Lund",
        "name: ida roe\n¦reason: a parcel that came late\n¦action: we sent another one",
        "Firm: Roe Ltd.\n¦Note: Ring twice. Then wait.\n¦Paid: Yes.",
        "ROE STORES\n¦Tel. 555 0100\n¦Amt. 4.20\n¦Thank you for shopping with us!",
        "roe stores\n¦2 large tins of beans 3.10\n¦total 3.10\n¦thank you.",
        "Seen for a stiff neck\n¦Examination shows no swelling\n¦Advised rest and a warm bath",
        "- pack the blue tent\n¦- buy gas for the stove\n¦- ring the camp site",
        "| Part | Stock |\n|---|---|\n¦| Bolt | 12 |\n¦| 7 | 30 |",
        "Part\tStock\n¦A\t12\n¦B\t30",
        "Year Sales\n¦2019 120\n¦2020 135",
        "Part     Kept in the bin\n¦bolt     on the top shelf\n¦nut      by the back door",
        "12\n¦15\n¦18",
        "姓名：林明\n¦城市：台中\n¦合计\n120",
        # A value stays with its label.
        "TOTAL\n12.50\n¦CASH\nRp\n20.00\n¦CHANGE\nUSD 7.50",
        "Name:\nIda Roe\n¦Notes:\n¦City: Lund",
        "Invoice number\nINV-2201\n¦Date\n3 May 2031\n¦Weight\n15 tonnes",
        "TEA\n2x\n1.50 3.00\n¦1 BUN\n2.00",
        # A form may hold prose.
        "Firm: Roe\n¦Total: 5\n¦Terms: The buyer pays within a week of the\ndate above. ¦No refunds.",
        "Firm: Roe\n¦Tax: 1\n¦Total: 5\n\n¦Goods stay the property of\nRoe until paid. ¦Keep this.",
    ],
)
def test_a_line_of_a_form_is_a_sentence(form, line_end):
    form = form.replace("\n", line_end)
    assert marked(form) == form
    assert splits_by_line(form.replace("¦", ""))


@pytest.mark.parametrize("width", [25, 40, 60, 80, 120])
@pytest.mark.parametrize(("text", "language"), [(PROSE, "en"), (GERMAN, "de")])
def test_wrapping_prose_does_not_change_its_sentences(text, language, width):
    wrapped = textwrap.fill(text, width)
    assert sentence_starts(wrapped, language) == sentence_starts(text, language)
    assert len(sentence_starts(wrapped, language)) == 3
    assert not splits_by_line(wrapped)


@pytest.mark.parametrize(
    "text",
    [
        "Water (H\n2O) and carbon dioxide (CO\n2) are both made in a flame. ¦Neither of them burns.",
        "THE SELLER GIVES NO WARRANTY OF ANY KIND FOR\nTHE GOODS, AND IS NOT LIABLE FOR LOSS OF\nPROFIT.",
        "A stiff neck\n \n¦No swelling\n\t\r\n¦Rest",
    ],
)
def test_other_line_breaks_in_prose(text):
    assert marked(text) == text


def test_the_choice_can_be_overridden():
    assert marked("It seats forty and it\nopened late. It is shut.", split="lines").count("¦") == 1
    assert (
        marked("It seats forty and it\nopened late.", split="lines") == "It seats forty and it\n¦opened late."
    )
    assert marked("TOTAL\n12.50\nCASH\n20.00", split="lines") == "TOTAL\n12.50\n¦CASH\n20.00"
    assert sentence_starts("Name: Ida Roe\nCity: Lund", split="sentences") == (0,)


def test_without_a_split_sentencex_alone_decides():
    assert sentence_starts("Name: Ida Roe\nCity: Lund\n \nPaid: Yes", split=None) == (0,)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(["Total", "a b c d", ":", "12", ". ", "|", " ", "\n", "\r", "\f", "合计", "[PAR]"])
    ),
    st.sampled_from(["auto", "sentences", "lines"]),
)
def test_starts_ascend_from_zero_and_no_sentence_is_blank(parts, split):
    text = "".join(parts)
    starts = sentence_starts(text, split=split)
    assert starts[0] == 0
    assert list(starts) == sorted(set(starts))
    assert all(text[start].strip() for start in starts[1:])


@pytest.mark.parametrize("name", ["squad/dev-v1.1.json", "squad/train-v1.1-rebuilt.json.gz"])
def test_squads_sentences_are_those_of_sentencex(public_data, name):
    passages = {example.context for example in load(public_data(name)).examples if "\n" in example.context}
    assert len(passages) > 20
    for passage in passages:
        assert sentence_starts(passage) == sentence_starts(passage, split=None)


def test_every_real_receipt_is_split_by_line(public_data):
    examples = load(public_data("fields/cord-train.json.gz")).examples
    assert all(splits_by_line(example.context) for example in examples)
