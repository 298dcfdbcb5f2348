"""The routes, as a thin layer over `pipeline` and `Answerer`."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, StrictBool, StrictInt
from starlette.exceptions import HTTPException

from debiasqa._api.answerer import MOST_ANSWERS, VALUE_KEYS, Answerer
from debiasqa._api.pipeline import QuestionAnsweringPipeline, has_saved_nothing
from debiasqa._api.pipeline_inputs import Options
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._serve.guard import Guard, Limits, refusal
from debiasqa._serve.work import check_work
from debiasqa._store.settings import CHAT_PREFIX
from debiasqa._util.errors import BadInput, BudgetSpent, DebiasQAError, TooLarge, UpstreamFailed, clipped
from debiasqa._util.progress import Cancelled, cancelled_by

T = TypeVar("T")

_FIELDS = (
    "text",
    "start",
    "end",
    "score",
    "logit",
    "null_margin",
    "confidence",
    "document",
    "documents",
    "fault",
)
_STATUSES = {TooLarge: 413, BadInput: 400, BudgetSpent: 429, UpstreamFailed: 502, DebiasQAError: 500}
"""The first kind that fits an error gives its status."""
_WINDOW_SETTINGS = {"max_length", "advance", "max_answer"}
_MOST_KEYS = 50
"""No object of a valid request has nearly so many."""
_TYPE_NAMES = ("Pair", "Pair]", "Document", "str", "str]")
"""pydantic puts the name of a union's member in a fault's place, where it means nothing to a client."""


class Pair(BaseModel):
    """A question with its passage."""

    question: str
    context: str


class Parameters(BaseModel, extra="forbid"):
    """The options of the pipeline."""

    top_k: StrictInt | None = Field(default=None, le=MOST_ANSWERS)
    doc_stride: StrictInt | None = None
    max_answer_len: StrictInt | None = None
    max_seq_len: StrictInt | None = None
    max_question_len: StrictInt | None = None
    handle_impossible_answer: StrictBool | None = None
    align_to_words: StrictBool | None = None


class Question(BaseModel):
    """Hugging Face's request for this task."""

    inputs: Pair | list[Pair]
    parameters: Parameters | None = None


class Document(BaseModel):
    """One document from a retriever."""

    text: str
    title: str | None = None


class Retrieved(BaseModel, extra="forbid"):
    """A question with a retriever's documents."""

    question: str
    documents: list[str | Document]
    top_k: StrictInt = 1


class Form(BaseModel, extra="forbid"):
    """A document, and the fields to find in it: names, or questions by name. By default, the model's own."""

    text: str
    fields: dict[str, str] | list[str] | None = None


def make_app(answerer: Answerer, limits: Limits, key: str, is_stopping: Callable[[], bool]) -> FastAPI:
    """Build the routes. Requests are never batched together, so no answer depends on the load."""
    app = FastAPI(title="debiasqa", version=version("debiasqa"), redoc_url=None)
    app.add_middleware(Guard, limits=limits, key=key, is_stopping=is_stopping)
    for kind in (DebiasQAError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    settings = answerer._settings
    # An extractive model uses every core itself. A language model mostly waits.
    workers = ThreadPoolExecutor(settings.concurrency if settings.model.startswith(CHAT_PREFIX) else 1)
    answer_pairs = _extract_answers if answerer._model.reader.has_logits else _generate_answers

    async def check_sizes(request: Request) -> None:
        """Count the items before they are validated, since each bad one would get an error of its own."""
        try:
            body = await request.json()
        except (ValueError, RecursionError):
            return  # Validation says what is wrong with it.
        if not isinstance(body, dict):
            return
        for value in (body, *body.values()):
            if isinstance(value, list) and len(value) > limits.max_items:
                raise TooLarge(f"The list has {len(value):,} items, and the limit is {limits.max_items:,}.")
            if isinstance(value, dict) and len(value) > _MOST_KEYS:
                raise TooLarge(f"An object has {len(value):,} keys, and the limit is {_MOST_KEYS}.")

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Say that the server is up."""
        return {"status": "ok"}

    @app.post("/", dependencies=[Depends(check_sizes)])
    async def answer(body: Question, request: Request) -> Any:
        """Answer as the pipeline does, with answer, score, start and end. A list of inputs gets a list."""
        pairs = body.inputs if isinstance(body.inputs, list) else [body.inputs]
        parameters = (body.parameters or Parameters()).model_dump(exclude_none=True)
        work = partial(answer_pairs, answerer, pairs, parameters)
        replies = await _while_connected(request, workers, work)
        return replies if isinstance(body.inputs, list) else replies[0]

    @app.post("/documents", dependencies=[Depends(check_sizes)])
    async def answer_documents(body: Retrieved, request: Request) -> dict[str, list[dict[str, Any]]]:
        """Answer from a retriever's documents, best first, with the model's null threshold and confidence."""
        work = partial(_answer_from_documents, answerer, body)
        return {"answers": await _while_connected(request, workers, work)}

    @app.post("/extract", dependencies=[Depends(check_sizes)])
    async def extract(body: Form, request: Request) -> dict[str, dict[str, dict[str, Any]]]:
        """Find each field's value in one document. The text of an absent field is empty."""
        work = partial(_find_values, answerer, body, limits)
        return {"values": await _while_connected(request, workers, work)}

    return app


async def _while_connected(request: Request, workers: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    """Do the work in a worker's thread, and give it up if the client leaves."""
    has_left = threading.Event()

    def cancellable() -> T:
        try:
            with cancelled_by(has_left):
                return work()
        except Cancelled:
            raise HTTPException(499, "The client left.") from None

    # Once the body is read, the only message left to come is the client's leaving.
    leaving = asyncio.ensure_future(request.receive())
    leaving.add_done_callback(lambda _: has_left.set())
    try:
        return await asyncio.get_running_loop().run_in_executor(workers, cancellable)
    finally:
        leaving.cancel()


def _extract_answers(answerer: Answerer, pairs: list[Pair], parameters: dict[str, Any]) -> list[Any]:
    """Give the pipeline's reply to each pair, from an extractive model."""
    model = answerer._as_saved
    options = Options().updated(parameters)
    # Windows that the server was started with are as good as saved ones.
    has_own_windows = bool(_WINDOW_SETTINGS & answerer._settings.model_fields_set)
    old_rules = has_saved_nothing(model) and not has_own_windows
    qa = QuestionAnsweringPipeline(model, options, old_rules=old_rules)
    texts = [(pair.question, pair.context) for pair in pairs]
    check_work(texts, qa._windower(options), qa._windower(Options()), options.top_k)
    replies = qa([pair.model_dump() for pair in pairs])
    return [replies] if len(pairs) == 1 else list(replies)


def _generate_answers(answerer: Answerer, pairs: list[Pair], parameters: dict[str, Any]) -> list[Any]:
    """Give the pipeline's reply to each pair, from a function or a language model."""
    if parameters:
        raise BadInput(f"`{next(iter(parameters))}` needs an extractive model.")
    answers = answerer.answer_many((pair.question, pair.context) for pair in pairs)
    for number, answer in enumerate(answers):
        if answer.failed:
            raise UpstreamFailed(f"The reply to item {number} failed: {answer.fault}.")
    return [{"score": a.score, "start": a.start, "end": a.end, "answer": a.text} for a in answers]


def _answer_from_documents(answerer: Answerer, body: Retrieved) -> list[dict[str, Any]]:
    reader = answerer._model.reader
    if isinstance(reader, ExtractiveReader):
        passages = [one if isinstance(one, str) else one.text for one in body.documents]
        windower = reader.network.windower
        check_work([(body.question, passage) for passage in passages], windower, windower, body.top_k)
    answers = answerer.answer_documents(**body.model_dump(exclude_none=True))
    return [{name: getattr(answer, name) for name in _FIELDS} for answer in answers]


def _find_values(answerer: Answerer, body: Form, limits: Limits) -> dict[str, dict[str, Any]]:
    """Extract the fields, if that is no more work than the same questions could ask of the route /."""
    questions = answerer._questions(body.fields)
    if len(questions) > limits.max_items:
        raise TooLarge(f"There are {len(questions):,} fields, and the limit is {limits.max_items:,}.")
    if len(questions) * len(body.text.encode(errors="replace")) > limits.max_body:
        raise TooLarge(
            f"The text is read once for each of {len(questions):,} fields, which comes to more than the "
            f"limit of {limits.max_body:,} bytes. Ask for fewer fields at once."
        )
    reader = answerer._model.reader
    if isinstance(reader, ExtractiveReader):
        windower = reader.network.windower
        check_work([(question, body.text) for question in questions.values()], windower, windower, top_k=1)
    values = answerer.extract(body.text, questions)
    return {name: {key: getattr(answer, key) for key in VALUE_KEYS} for name, answer in values.items()}


async def _explain(_: Request, error: Exception) -> Response:
    """Turn an error into a response with a fitting status and a short message."""
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return refusal(400, "Send JSON, with the header Content-Type: application/json.")
        # Of the forms that a value may take, the one that got furthest was probably meant.
        fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
        steps = [str(step) for step in fault["loc"]]
        place = ".".join(step for step in steps if not step.endswith(_TYPE_NAMES))
        return refusal(422, f"{clipped(place)}: {fault['msg']}.")
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return refusal(status, str(error))
