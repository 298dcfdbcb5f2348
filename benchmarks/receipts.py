"""`python -m benchmarks.receipts SOURCE OUT`: receipts under two changes of layout.

The changes have rules of their own, and do not use the sentence splitter that the methods rely on.
"""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.unused import as_line
from debiasqa import DebiasQAError, Example
from debiasqa._data.corpus import load
from debiasqa._data.sampling import hold_out
from debiasqa._shortcuts.rotation import openings, rotate
from debiasqa._util.files import write_text

_LINE_WITH_A_WORD = re.compile(r"^.*[A-Za-z]{3}", re.MULTILINE)

# Each frame takes one line from each group. The lines are model-written, and # stands for a random digit.
_HEADER = (
    ("WARUNG SEDAP MALAM", "Kedai Kopi Senja", "RUMAH MAKAN PELANGI", "Corner Bakery & Deli"),
    ("Jl. Kenanga No. ##", "Ruko Melati Blok C#", "Jl. Raya Timur ###", "Level #, Harbour Mall"),
    ("Telp. 021-555####", "Phone 555-####", "NPWP ##.###.###", "Store ####"),
    ("1#/0#/2019 1#:3#", "Table ##", "Order No ####", "Kasir 0#"),
)
_FOOTER = (
    ("THANK YOU", "Terima Kasih", "Thanks for your visit", "TERIMA KASIH"),
    ("Please come again", "Sampai jumpa kembali", "See you soon", "Selamat menikmati"),
    ("Goods sold are not returnable", "Barang tidak dapat ditukar", "Keep this receipt", "Simpan struk ini"),
    ("Wifi password kopi####", "Member points ###", "Queue ##", "Ref ######"),
    ("Open daily 0#:00 - 22:00", "Buka setiap hari", "Delivery 555-####", "Follow us online"),
    ("Customer copy", "Printed 1#:4#", "Closed bill", "Kritik dan saran 555-####"),
)


def rotated(example: Example) -> Example:
    """Start a receipt at another line that has a word of three letters, so a bare value keeps its label."""
    cuts = {0, *(line.start() for line in _LINE_WITH_A_WORD.finditer(example.context))}
    by_line = replace(example, sentence_starts=tuple(sorted(cuts)))
    others = openings(by_line)[1:]
    if not others:
        return example
    return rotate(by_line, random.Random(example.context).choice(others))


def framed(example: Example) -> Example:
    """Put four lines above a receipt, and six below it."""
    rng = random.Random(example.context)
    header, footer = _lines(_HEADER, rng), _lines(_FOOTER, rng)
    shift = len(header) + 1
    spans = tuple((start + shift, end + shift) for start, end in example.spans)
    return replace(example, context=f"{header}\n{example.context}\n{footer}", spans=spans)


def _lines(groups: Sequence[Sequence[str]], rng: random.Random) -> str:
    text = "\n".join(rng.choice(group) for group in groups)
    return re.sub("#", lambda _: str(rng.randrange(10)), text)


CHANGES: dict[str, Callable[[Example], Example]] = {"receipts-rotated": rotated, "receipts-framed": framed}


def write_changed(examples: Sequence[Example], out: Path) -> dict[str, Path]:
    """Write the questions under each change of layout, and return the files by the names of their sets."""
    return {name: _write([change(e) for e in examples], out, name) for name, change in CHANGES.items()}


def _write(examples: Sequence[Example], out: Path, name: str) -> Path:
    path = out / f"{name}.jsonl"
    write_text(path, "".join(map(as_line, examples)))
    return path


@click.command()
@click.argument("source")
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--hold-out",
    "share",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Change only this share of the receipts. Write them to receipts.jsonl, and the rest to train.jsonl.",
)
def main(source: str, out: Path, share: float | None) -> None:
    """Write the receipts of SOURCE to OUT, as receipts-rotated.jsonl and receipts-framed.jsonl."""
    try:
        examples = load(source).examples
        if share:
            train, examples = hold_out(examples, share)
            _write(train, out, "train")
            _write(examples, out, "receipts")
        write_changed(examples, out)
    except DebiasQAError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Wrote {len(examples):,} questions to each changed set in {out}.")


if __name__ == "__main__":
    main()
