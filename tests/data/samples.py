"""One small data set, to be saved in every layout and form."""

import csv
import io
import json

import openpyxl

from debiasqa._data.corpus import load
from debiasqa._data.example import Example

CAFE = 'Zoë opened the café in 1969. It seats 40, says "the guide"; tea is €3.'
CODE = "The code for Namibia is NA.\n\nIts capital is Windhoek."
EXAMPLES = [
    Example("007", "Who opened the café?", CAFE, (0, 29), ("Zoë",), ((0, 3),)),
    Example("a2", "When did it open?", CAFE, (0, 29), ("1969",), ((23, 27),)),
    Example("b1", "Which code?", CODE, (0, 29), ("NA",), ((24, 26),)),
    Example("b2", "Which capital?", CODE, (0, 29), ("Windhoek",), ((44, 52),)),
]
HEADER = ["id", "context", "question", "answer", "answer_start"]
CELLS = [[e.id, e.context, e.question, e.answers[0], e.spans[0][0]] for e in EXAMPLES]
FLAT = [
    {
        "id": id_,
        "context": context,
        "question": question,
        "answers": {"text": [text], "answer_start": [start]},
    }
    for id_, context, question, text, start in CELLS
]
PARAGRAPHS = [
    {
        "context": passage,
        "qas": [
            {"id": id_, "question": question, "answers": [{"text": text, "answer_start": start}]}
            for id_, context, question, text, start in CELLS
            if context == passage
        ],
    }
    for passage in (CAFE, CODE)
]
SQUAD = {"version": "1.1", "data": [{"title": "Places", "paragraphs": PARAGRAPHS}]}


def as_json(document, **options):
    return json.dumps(document, ensure_ascii=False, **options)


def as_lines(records):
    return "".join(as_json(record) + "\n" for record in records)


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def save(folder, content):
    """Write bytes, text, a workbook or a JSON document, under a name that gives no hint of which."""
    path = folder / "questions"
    if isinstance(content, openpyxl.Workbook):
        content.save(path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def read(folder, content, **options):
    return load(save(folder, content), **options)


def row(**fields):
    return {"id": "x", "context": CAFE, "question": "When?", "answer": "1969", "answer_start": 23} | fields


def causes(folder, content, **options):
    return [(bad.id, bad.cause) for bad in read(folder, content, on_invalid="skip", **options).invalid]
