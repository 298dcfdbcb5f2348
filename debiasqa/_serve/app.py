"""The routes, as a thin layer over `pipeline` and `Answerer`."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, StrictBool, StrictInt
from starlette.exceptions import HTTPException

from debiasqa._api.answerer import MOST_ANSWERS, Answerer
from debiasqa._api.pipeline import QuestionAnsweringPipeline
from debiasqa._api.pipeline_inputs import Options
from debiasqa._errors import BadInput, DebiasQAError, TooLarge, clipped
from debiasqa._serve.guard import Guard, Limits, refusal
from debiasqa._store.settings import CHAT_PREFIX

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


class Pair(BaseModel):
    question: str
    context: str


class Parameters(BaseModel, extra="forbid"):
    """Those of the pipeline."""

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
    text: str
    title: str | None = None


class Retrieved(BaseModel, extra="forbid"):
    question: str
    documents: list[str | Document]
    top_k: StrictInt = 1


def make_app(answerer: Answerer, limits: Limits, key: str) -> FastAPI:
    """A request is never batched with another, so its answer does not depend on the load."""
    app = FastAPI(title="debiasqa", version=version("debiasqa"), redoc_url=None)
    app.add_middleware(Guard, limits=limits, key=key)
    for kind in (DebiasQAError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    model, settings = answerer._model, answerer._settings
    qa: Callable[..., Any] = partial(_generated, answerer)
    if model.reader.has_logits:
        qa = QuestionAnsweringPipeline(model, Options(), most_windows=limits.max_windows)
    # An extractive model uses every core itself. A language model mostly waits.
    workers = ThreadPoolExecutor(settings.concurrency if settings.model.startswith(CHAT_PREFIX) else 1)

    async def in_turn(listed: Sequence[object], work: Callable[[], T]) -> T:
        if len(listed) > limits.max_items:
            raise TooLarge(f"The list has {len(listed):,} items, and the limit is {limits.max_items:,}.")
        return await asyncio.get_running_loop().run_in_executor(workers, work)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.post("/")
    async def answer(request: Question) -> Any:
        """The pipeline's reply: answer, score, start and end. A list of inputs gets a list."""
        inputs, parameters = (
            request.inputs,
            (request.parameters or Parameters()).model_dump(exclude_none=True),
        )
        pairs = [pair.model_dump() for pair in (inputs if isinstance(inputs, list) else [inputs])]
        replies = await in_turn(pairs, partial(qa, pairs, **parameters))
        return [replies] if isinstance(inputs, list) and len(pairs) == 1 else replies

    @app.post("/documents")
    async def answer_documents(request: Retrieved) -> dict[str, list[dict[str, Any]]]:
        """The best answers from a retriever's documents, with the model's null threshold and confidence."""
        given = request.model_dump(exclude_none=True)
        answers = await in_turn(request.documents, partial(answerer.answer_documents, **given))
        return {"answers": [{name: getattr(answer, name) for name in _FIELDS} for answer in answers]}

    return app


def _generated(answerer: Answerer, pairs: list[dict[str, str]], **parameters: object) -> Any:
    """The pipeline's reply from a function or a language model."""
    if parameters:
        raise BadInput(f"`{next(iter(parameters))}` needs an extractive model.")
    answers = answerer.answer_many((pair["question"], pair["context"]) for pair in pairs)
    replies = [{"score": a.score, "start": a.start, "end": a.end, "answer": a.text} for a in answers]
    return replies[0] if len(replies) == 1 else replies


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return refusal(400, "Send JSON, with the header Content-Type: application/json.")
        # Of the forms that a value may take, the one that got furthest was probably meant.
        fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
        place = ".".join(
            str(step) for step in fault["loc"] if not str(step).endswith(("Pair", "Pair]", "Document", "str"))
        )
        return refusal(422, f"{clipped(place)}: {fault['msg']}.")
    return refusal(
        413 if isinstance(error, TooLarge) else 400 if isinstance(error, BadInput) else 500, str(error)
    )
