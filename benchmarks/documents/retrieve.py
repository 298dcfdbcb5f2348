"""`python -m benchmarks.documents.retrieve NQ OUT`: questions with the documents that BM25 finds for them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

import bm25s
import click

from debiasqa import Document, Example
from debiasqa._data.columns import Columns
from debiasqa._data.corpus import load
from debiasqa._data.documents import with_answer
from debiasqa._data.sampling import hold_out, sample
from debiasqa._data.sentences import sentence_starts
from debiasqa._data.sources import open_source
from debiasqa._util.files import write_text


def chunks(passage: str, words: int) -> Iterator[str]:
    """Runs of whole sentences, of at most this many words unless one sentence is longer."""
    starts = sentence_starts(passage)
    begin = 0
    for start, end in zip(starts, (*starts[1:], len(passage)), strict=True):
        if start > begin and len(passage[begin:end].split()) > words:
            yield passage[begin:start].strip()
            begin = start
    yield passage[begin:].strip()


@click.command()
@click.argument("source")
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--documents", default=5, show_default=True, help="In each list.")
@click.option("--words", default=45, show_default=True, help="In a document.")
@click.option("--size", default=300, show_default=True, help="Questions in each file.")
def main(source: str, out: Path, documents: int, words: int, size: int) -> None:
    """Search the chunks of all passages of SOURCE, and write test.jsonl and calibrate.jsonl to OUT.

    The questions of the two files have different gold documents. No gold document is added to a list.
    """
    rows = [row for _, row in open_source(source, Columns(), None)[1] if isinstance(row, dict)]
    pool = list(dict.fromkeys((row["title"], text) for row in rows for text in chunks(row["context"], words)))
    index = bm25s.BM25()
    index.index(bm25s.tokenize([" ".join(pair) for pair in pool], show_progress=False), show_progress=False)
    taken: set[str] = set()
    for name, part in zip(("calibrate", "test"), hold_out(load(source).examples, 0.5), strict=True):
        queries = bm25s.tokenize([example.question for example in part], show_progress=False)
        found, _ = index.retrieve(queries, k=documents, show_progress=False)
        lists = [
            example.with_documents(
                with_answer(Document(pool[n][1], pool[n][0]), example.answers) for n in numbers
            )
            for example, numbers in zip(part, found, strict=True)
        ]
        examples = sample([example for example in lists if example._passage not in taken], size)
        taken |= {example._passage for example in examples}
        write_text(out / f"{name}.jsonl", "".join(map(as_line, examples)))


def as_line(example: Example) -> str:
    documents = [{"title": document.title, "text": document.text} for document in example.documents or ()]
    row = {"id": example.id, "question": example.question, "answers": example.answers, "documents": documents}
    return json.dumps(row) + "\n"


if __name__ == "__main__":
    main()
