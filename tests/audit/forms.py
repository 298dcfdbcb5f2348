"""Made-up forms, and readers of them."""

import random

FIELDS = [
    "carrier",
    "number",
    "date",
    "weight",
    "port",
    "buyer",
    "seller",
    "price",
    "tax",
    "bank",
    "fee",
    "sum",
]


def forms(count, fields=5, shuffled=(), filler=lambda rng: 0, seed=0):
    """Rows with a question for each line of each form.

    The lines with the numbers in `shuffled` trade places at random. `filler` says how many other lines come
    first.
    """
    rng = random.Random(seed)
    rows = []
    for form in range(count):
        order = list(range(fields))
        for place, field in zip(shuffled, rng.sample(shuffled, len(shuffled)), strict=True):
            order[place] = field
        lines = [f"Remark: none{line}" for line in range(filler(rng))]
        lines += [f"{FIELDS[field].capitalize()}: v{form}x{field}z" for field in order]
        for field in range(fields):
            question = f"What is the {FIELDS[field]}?"
            rows.append({"context": "\n".join(lines), "question": question, "answer": f"v{form}x{field}z"})
    return rows


def field_of(question):
    return question.removesuffix("?").split()[-1]


def by_content(question, context):
    return context.split(f"{field_of(question).capitalize()}: ")[1].split()[0]


def by_line_number(question, context):
    return context.splitlines()[FIELDS.index(field_of(question))].split()[-1]


def groups_of(findings):
    return {group["text"]: group for group in findings["by_question"]}
