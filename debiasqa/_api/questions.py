"""`load_questions`: the questions that a run would train on, for a trainer that is the user's own."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from debiasqa._api import input_checks
from debiasqa._api.keywords import Plugins
from debiasqa._data.example import Example
from debiasqa._data.field_table import TableColumns
from debiasqa._data.fields import Fields
from debiasqa._data.memory import Data, as_source
from debiasqa._data.sentences import Split
from debiasqa._data.titles import titles_by_passage
from debiasqa._runner.inputs import Selection, draw_training, read_train
from debiasqa._store.settings import RunSettings
from debiasqa._util.errors import DebiasQAError, some
from debiasqa._util.validation import public

if TYPE_CHECKING:  # It imports torch, which only plugins need.
    from debiasqa._plugins.stack import PluginStack

_log = logging.getLogger("debiasqa")


@public
def load_questions(
    source: Data,
    answer_sentence: int | str | None = None,
    max_questions: int | None = None,
    plugins: Plugins | None = None,
    seed: int = 0,
    *,
    options: Mapping[str, Any] | None = None,
    answer_share: float | None = None,
    shortcut: str | None = None,
    language: str = "en",
    split: Split = "auto",
    columns: Mapping[str, str] | None = None,
    fields: Fields | None = None,
    encoding: str | None = None,
    skip_invalid: bool = False,
) -> Any:
    """Read the questions that `run` would train on, as a data set in the layout of SQuAD on the Hub.

    Args:
        source: A file, a Hub data set, a DataFrame, a Dataset or a list of dicts.
        answer_sentence: Keep only the questions whose answer starts in this sentence: 1 to 4, or "5+".
        max_questions: Draw a fixed sample of this many, as `max_train` does. The seed does not change it.
        plugins: Plugins that change the examples, such as "rotate". The result is a run's first epoch.
        seed: The seed of those plugins.
        options: Values for their options, each of which is named PLUGIN.OPTION.
        answer_share: Take only this share of the answers from `answer_sentence`, and the rest from others.
        shortcut: What ranks the sentences, if not their position.
        language: The language of the text, which selects the sentence splitter.
        split: What counts as a sentence: "auto", "sentences" or "lines".
        columns: The source's own column names, such as `{"context": "Passage"}`.
        fields: For a table with one row for each document, the columns that hold answers: a list of names,
            or a dict of name to question.
        encoding: The encoding of a text file. Unless it is given, it is detected.
        skip_invalid: Leave out the rows that cannot be trained on, and list them.

    Returns:
        A `datasets.Dataset` with the columns id, title, context, question and answers. `answers` has the
        lists text and answer_start, which are empty for an unanswerable question.

    Example:
        ```python
        import debiasqa

        questions = debiasqa.load_questions("demo:train", answer_sentence=1, plugins="rotate")
        print(questions[0]["context"], questions[0]["answers"])
        ```
    """
    if max_questions is not None:
        max_questions = input_checks.whole_number("max_questions", max_questions, 1, 2**31)
    given = {
        "train": as_source(source),
        "answer_sentence": answer_sentence,
        "max_train": max_questions,
        "plugins": plugins,
        "seed": seed,
        "options": options,
        "answer_share": answer_share,
        "shortcut": shortcut,
        "language": language,
        "split": split,
        "columns": columns,
        "fields": fields,
        "encoding": encoding,
        "skip_invalid": skip_invalid,
    }
    settings = RunSettings.resolve(None, given)
    # Nothing is scored here, so a scorer that does not suit the text must not stop the reading.
    settings = settings.model_copy(update={"scorer": settings.scorer_name})
    stack = _load_plugins(settings) if settings.plugins or settings.options else None

    drawn = _draw(read_train(settings), settings)
    _warn_of_unplaced_answers(drawn)
    column_names = TableColumns(columns, settings.fields or (), labelled=True)
    by_passage = titles_by_passage(settings.train, column_names, encoding)
    titles = {example.id: by_passage.get(example.context, "") for example in drawn}
    examples = stack.examples(drawn, epoch=0, seed=settings.seed) if stack else drawn
    return _as_dataset(examples, titles)


def _load_plugins(settings: RunSettings) -> PluginStack:
    """Load the plugins, and refuse one that does more than a data set can hold."""
    from debiasqa._runner.load import load_stack

    stack = load_stack(settings)
    for member in stack.members:
        other_hooks = sorted(member.hooks.keys() - {"examples"})
        if other_hooks:
            raise DebiasQAError(
                f"Plugin '{member.name}' acts on a model ({', '.join(other_hooks)}), which a data set cannot "
                "do. Choose one that only changes the examples, such as rotate, or train with debiasqa.run "
                "or debiasqa.wrap."
            )
    return stack


def _draw(source: Selection, settings: RunSettings) -> list[Example]:
    """Draw the training questions as a run does, but lose none to the choice of a null threshold.

    A run sets some passages aside for that choice. Its draw is taken if the others can fill the sample.
    """
    if settings.max_train and source.has_unanswerable:
        with suppress(DebiasQAError):  # Either no passage can be set aside, or the draw below fails too.
            as_run = _training_questions(source, settings)
            if len(as_run) == settings.max_train:
                return as_run
    return _training_questions(source, settings.model_copy(update={"null_threshold": 0.0}))


def _training_questions(source: Selection, settings: RunSettings) -> list[Example]:
    train = draw_training(source, settings, tuning_size=0).train
    assert train is not None
    return train.examples


def _warn_of_unplaced_answers(examples: Sequence[Example]) -> None:
    """Warn of further gold answers that the Hub's layout cannot hold, since each needs an offset."""
    ids = [example.id for example in examples if set(example.answers) - set(_span_texts(example))]
    if ids:
        _log.warning(
            "%s questions have a further gold answer with no place in the passage, which is left out: %s.",
            f"{len(ids):,}",
            some(ids),
        )


def _span_texts(example: Example) -> list[str]:
    return [example.context[start:end] for start, end in example.spans]


def _as_dataset(examples: Sequence[Example], titles: Mapping[str, str]) -> Any:
    """Make a data set with the columns and the types of rajpurkar/squad. `titles` are by id."""
    from datasets import Dataset, Features, List, Value

    text = Value("string")
    answers = {"text": List(text), "answer_start": List(Value("int32"))}
    features = Features({"id": text, "title": text, "context": text, "question": text, "answers": answers})
    rows = [
        {
            "id": example.id,
            "title": titles.get(example.id, ""),
            "context": example.context,
            "question": example.question,
            "answers": {
                "text": _span_texts(example),
                "answer_start": [start for start, _ in example.spans],
            },
        }
        for example in examples
    ]
    return Dataset.from_list(rows, features)
