"""`python -m benchmarks.documents.retrieve NQ OUT`: questions with the documents that BM25 finds for them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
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
    """Split a passage into runs of whole sentences, of at most `words` words unless one is longer."""
    starts = sentence_starts(passage)
    begin = 0
    for start, end in pairwise([*starts, len(passage)]):
        if start > begin and len(passage[begin:end].split()) > words:
            yield passage[begin:start].strip()
            begin = start
    yield passage[begin:].strip()


@click.command()
@click.argument("source")
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--documents", default=8, show_default=True, help="In each list.")
@click.option("--words", type=int, help="Cut the passages into documents of about this many words.")
@click.option("--size", default=300, show_default=True, help="Questions in each file.")
def main(source: str, out: Path, documents: int, words: int | None, size: int) -> None:
    """Search all passages of SOURCE, and write test.jsonl and calibrate.jsonl to OUT.

    The questions of the two files have different gold documents. No gold document is added to a list.
    """
    pool = _all_documents(source, words)
    texts = [f"{document.title} {document.text}" for document in pool]
    index = bm25s.BM25()
    index.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)

    taken: set[str] = set()
    for name, part in zip(("calibrate", "test"), hold_out(load(source).examples, 0.5), strict=True):
        queries = bm25s.tokenize([example.question for example in part], show_progress=False)
        found, _ = index.retrieve(queries, k=documents, show_progress=False)
        lists = [_with_found(example, pool, numbers) for example, numbers in zip(part, found, strict=True)]
        examples = sample([example for example in lists if example._passage not in taken], size)
        taken |= {example._passage for example in examples}
        write_text(out / f"{name}.jsonl", "".join(map(as_line, examples)))


def _all_documents(source: str, words: int | None) -> list[Document]:
    """Return the distinct passages, or their chunks, each under its passage's title."""
    _, rows = open_source(source, Columns(), None)
    pairs = [
        (row["title"], text)
        for _, row in rows
        if isinstance(row, dict)
        for text in (chunks(row["context"], words) if words else [row["context"].strip()])
    ]
    return [Document(text, title) for title, text in dict.fromkeys(pairs)]


def _with_found(example: Example, pool: Sequence[Document], numbers: Sequence[int]) -> Example:
    """Give a question the documents that were found, and mark those that hold its answer."""
    return example.with_documents(with_answer(pool[number], example.answers) for number in numbers)


def as_line(example: Example) -> str:
    """Return a question with its documents as a row of JSON Lines."""
    documents = [{"title": document.title, "text": document.text} for document in example.documents or ()]
    row = {"id": example.id, "question": example.question, "answers": example.answers, "documents": documents}
    return json.dumps(row) + "\n"


if __name__ == "__main__":
    main()
