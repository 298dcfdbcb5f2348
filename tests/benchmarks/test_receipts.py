from click.testing import CliRunner

from benchmarks.receipts import framed, main, rotated
from benchmarks.unused import as_line
from debiasqa import Example
from debiasqa._data.corpus import load


def receipt(number):
    text = f"GREEN TEA\nLARGE\n{number}.50\nTOTAL\n{number}.50\nCASH\n99.00"
    start = text.rindex(f"{number}.50")
    spans = ((start, start + len(f"{number}.50")), (0, len("GREEN TEA\nLARGE")))
    return Example(f"q{number}", "What is the total?", text, (0,), (f"{number}.50", text[:15]), spans)


def answers(example):
    return tuple(example.context[start:end] for start, end in example.spans)


def test_a_rotation_moves_every_receipt_and_parts_no_value_or_answer():
    openings = set()
    for example in map(receipt, range(20)):
        moved = rotated(example)
        assert sorted(moved.context.split("\n")) == sorted(example.context.split("\n"))
        assert answers(moved) == example.answers
        openings.add(moved.context.split("\n")[0])
    assert openings == {"TOTAL", "CASH"}


def test_a_frame_has_four_lines_above_and_six_below():
    example = receipt(3)
    moved = framed(example)
    assert "\n".join(moved.context.split("\n")[4:-6]) == example.context
    assert answers(moved) == example.answers
    assert moved == framed(example)


def test_held_out_receipts_are_not_among_the_training_ones(tmp_path):
    source = tmp_path / "all.jsonl"
    source.write_text("".join(as_line(receipt(number)) for number in range(10)))
    assert CliRunner().invoke(main, [str(source), str(tmp_path), "--hold-out", "0.2"]).exit_code == 0
    names = ("train", "receipts", "receipts-rotated", "receipts-framed")
    train, *held = ({e.id for e in load(tmp_path / f"{name}.jsonl").examples} for name in names)
    assert (len(train), len(held[0])) == (8, 2)
    assert held[0] == held[1] == held[2]
    assert not train & held[0]
