"""The question-answering pipeline that transformers had up to version 4.57."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from debiasqa._api import input_checks
from debiasqa._api.keywords import Plugins
from debiasqa._api.pipeline_decoding import Found, as_found, decode
from debiasqa._api.pipeline_inputs import Options, items, texts_of
from debiasqa._data.example import Example
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.model import PostprocessedReader
from debiasqa._readers.open import open_model
from debiasqa._readers.postprocessor import Postprocessor
from debiasqa._readers.reader import Request
from debiasqa._store.folder import output_path
from debiasqa._store.result import Saved
from debiasqa._store.settings import AnswerSettings
from debiasqa._util.errors import BadInput
from debiasqa._util.hub import Loading
from debiasqa._util.validation import public, warn_unused
from debiasqa._windows.windows import Windower, WindowShape

_TASK = "question-answering"
_DEFAULT_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
_PRECISIONS = {"auto": "fp32", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
"""The precision for each dtype. As in transformers, a GPU computes in float32 unless asked otherwise."""
_ACCESS = ("cache_dir", "subfolder", "force_download", "local_files_only")
_FOR_OTHER_TASKS = ("feature_extractor", "image_processor", "processor", "modelcard")
_INPUT_KEYWORDS = ("question", "context", "X", "data")
_LOOK_AHEAD = 64
"""The questions taken from a generator at once, unless `batch_size` is given."""
# The defaults of transformers' pipeline.
_OLD_MAX_SEQ_LEN = 384
_OLD_DOC_STRIDE = 128
_OLD_MAX_ANSWER_LEN = 15


@public
def pipeline(
    task: str | None = None,
    model: Any = None,
    config: Any = None,
    tokenizer: Any = None,
    *,
    revision: str | None = None,
    token: Any = None,
    device: Any = None,
    model_kwargs: Mapping[str, Any] | None = None,
    plugins: Plugins | None = None,
    options: Mapping[str, Any] | None = None,
    **defaults: Any,
) -> QuestionAnsweringPipeline:
    """Load a model as `transformers.pipeline("question-answering", ...)` did up to version 4.57.

    Args:
        task: "question-answering", or None.
        model: A Hub name, a folder, a run folder, an export or a loaded model. Unless it is given, it is
            DistilBERT tuned on SQuAD.
        config: A configuration in place of the model's own.
        tokenizer: The tokenizer of a loaded model, or the name of one.
        revision: The branch, tag or commit of a model on the Hub.
        token: A token for the Hub.
        device: A name such as "cuda:0", a GPU's number, or -1 for the CPU.
        model_kwargs: Further keywords for the model's `from_pretrained`.
        plugins: The inference plugins to use, in place of a run's own.
        options: Values for those plugins' options.
        **defaults: Options for every call, such as `top_k`, and transformers' keywords for loading, such as
            `dtype` and `cache_dir`.

    Returns:
        The pipeline, which is called with questions and passages.

    Example:
        ```python
        qa = debiasqa.pipeline("question-answering", model="runs/mine")
        found = qa(question="Where does the Rhine rise?", context="The Rhine rises in the Swiss Alps.")
        print(found["answer"], found["score"])
        ```
    """
    if task not in (None, _TASK):
        raise BadInput(f"This pipeline does '{_TASK}' only. For '{task}', use transformers.pipeline.")
    if defaults.pop("pipeline_class", None):
        raise BadInput("`pipeline_class` is not supported: this pipeline has no steps to override.")
    for_other_tasks = {name: defaults.pop(name, None) is not None for name in _FOR_OTHER_TASKS}
    warn_unused(for_other_tasks, "on this task")
    keywords = dict(model_kwargs or {})

    def take(*names: str, given: Any = None) -> Any:
        """Remove an argument from `defaults` and `keywords`, under each of its names, and return it."""
        values = [given]
        for place in (defaults, keywords):
            values += [place.pop(name, None) for name in names]
        return next((value for value in values if value is not None), None)

    take("trust_remote_code")
    revision = take("revision", given=revision)
    device = take("device_map", given=device)
    dtype = str(take("dtype", "torch_dtype") or "auto").removeprefix("torch.")
    access = {"token": take("token", "use_auth_token", given=token)}
    access |= {name: take(name) for name in _ACCESS}
    access = {name: value for name, value in access.items() if value is not None}
    call_defaults = Options().updated(defaults)

    if model is None:
        model = _DEFAULT_MODEL
    if isinstance(model, str | os.PathLike) and os.path.isdir(model):  # noqa: PTH112
        if "subfolder" in access:
            model = Path(model, access.pop("subfolder"))
    elif isinstance(model, str) and revision:
        model = f"{model}@{revision}"
    opened = open_model(model, tokenizer, loading=Loading(access, config, keywords))

    given = {"plugins": plugins, "options": options, "device": _device(device, opened.takes_plugins)}
    # An export has no precision to choose, and would warn of one that the caller did not ask for.
    if opened.takes_plugins or _PRECISIONS.get(dtype) != "fp32":
        given["precision"] = _PRECISIONS.get(dtype, dtype)
    loaded = opened.load(opened.settings(AnswerSettings, given))
    run = getattr(opened, "result", None)
    return QuestionAnsweringPipeline(loaded, call_defaults, run, old_rules=has_saved_nothing(loaded))


def has_saved_nothing(model: PostprocessedReader) -> bool:
    """Say whether this is a foreign checkpoint, with no threshold or confidence of its own."""
    postprocessor = model.postprocessor
    is_foreign = postprocessor.default_threshold is not None
    return is_foreign and postprocessor.null_threshold is None and postprocessor.confidence is None


def _device(given: Any, is_torch: bool) -> str | None:
    """Turn transformers' `device` or `device_map` into the name of a device.

    As in transformers, a GPU that is named by its number gives way to the CPU where there is none.
    """
    if isinstance(given, Mapping):  # A device map.
        if len(set(given.values())) != 1:
            raise BadInput("`device_map` spreads the model over several devices. Pass one `device`.")
        [given] = set(given.values())
    if not isinstance(given, int):
        return None if given is None else str(given)
    if given < 0:
        return "cpu"
    if is_torch:
        import torch

        if torch.cuda.is_available():
            return f"cuda:{given}"
    logging.getLogger("debiasqa").warning("There is no CUDA GPU for this model, so it runs on the CPU.")
    return "cpu"


class QuestionAnsweringPipeline:
    """The callable that `pipeline` returns. Threads can share it.

    It has the attributes `model`, `tokenizer` and `device`. For an export, the first two are None.

    A checkpoint that debiasqa did not train is read by the rules of transformers' pipeline (`old_rules`). Any
    other model answers as in `Answerer`, with its own windows, null threshold and confidence.

    Example:
        ```python
        qa = debiasqa.pipeline(model="runs/mine", top_k=2)
        print(qa(question="Where does the Rhine rise?", context="The Rhine rises in the Swiss Alps."))
        ```
    """

    task = _TASK
    framework = "pt"

    def __init__(
        self,
        loaded: PostprocessedReader,
        defaults: Options,
        run: Saved | None = None,
        *,
        old_rules: bool,
    ) -> None:
        if not isinstance(loaded.reader, ExtractiveReader):
            raise BadInput("The pipeline needs an extractive model. For a function, use debiasqa.Answerer.")
        self._reader = loaded.reader
        self._postprocessor = loaded.postprocessor
        self._run = run
        self._defaults = defaults
        self._old_rules = old_rules
        pretrained = getattr(loaded.reader.network, "pretrained", None)
        self.model: Any = pretrained.model if pretrained else None
        self.tokenizer: Any = pretrained.tokenizer if pretrained else None
        self.device: Any = pretrained.model.device if pretrained else "cpu"

    @public
    def save_pretrained(
        self, save_directory: str | os.PathLike[str], safe_serialization: bool = True
    ) -> None:
        """Write the model with its plugins, as `debiasqa.publish` does.

        Args:
            save_directory: The folder to write.
            safe_serialization: Ignored. The weights are always written as safetensors.

        Example:
            ```python
            qa.save_pretrained("published/mine")
            ```
        """
        if self.model is None:
            raise BadInput("This pipeline runs an export, which is saved already. Copy its folder.")
        from debiasqa._readers.extractive.published import PublishedFolder

        folder = output_path(save_directory, "save_directory")
        PublishedFolder.of(self._reader, self._postprocessor, self._run).write(folder)

    def predict(self, X: Any) -> Any:
        """Answer as a call of the pipeline does. scikit-learn calls it by this name, or as `transform`.

        Args:
            X: A dict with a `question` and a `context`, or a list of such dicts.

        Returns:
            The answer, or a list of them.

        Example:
            ```python
            qa.predict({"question": "Where does it rise?", "context": "The Rhine rises in the Swiss Alps."})
            ```
        """
        return self(X)

    transform = predict

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        """Answer one question or many.

        Args:
            *inputs: A question and a context, or dicts with those two keys: one, a list or a generator.
            **keywords: `question` and `context`, each a text or a list, and options such as `top_k`.

        Returns:
            The answer for one question, a list for a list, and a generator for a generator. An answer is a
            dict of `score`, `start`, `end` and `answer`, or a list of those where `top_k` gives several.

        Example:
            ```python
            qa(question=["Which river?", "Which mountains?"], context="The Rhine rises in the Swiss Alps.")
            ```
        """
        input_keywords = {key: keywords.pop(key) for key in _INPUT_KEYWORDS if key in keywords}
        asked = items(inputs, input_keywords)
        options = self._defaults.updated(keywords)
        windower = self._windower(options)
        numbered = (texts_of(number, item) for number, item in enumerate(asked))
        if isinstance(asked, Iterator):
            return self._stream(numbered, windower, options)
        examples = input_checks.examples(numbered, self._reader.language, self._reader.split)
        answers = list(self._answers(examples, windower, options))
        return answers[0] if len(answers) == 1 else answers

    def _stream(
        self, numbered: Iterator[tuple[int, object, object]], windower: Windower, options: Options
    ) -> Iterator[Found | list[Found]]:
        """Yield the answers to a generator's questions, reading only one batch ahead."""
        for chunk in input_checks.chunks(numbered, options.batch_size or _LOOK_AHEAD):
            examples = input_checks.examples(chunk, self._reader.language, self._reader.split)
            yield from self._answers(examples, windower, options)

    def _windower(self, options: Options) -> Windower:
        """Choose the windows: the call's, or else the model's own, or else transformers' defaults."""
        own = self._reader.network.windower
        max_positions = self._reader.network.max_positions
        special_count = own.tokens.special_count
        if self._old_rules:
            length, max_answer = min(_OLD_MAX_SEQ_LEN, max_positions), _OLD_MAX_ANSWER_LEN
        else:
            length, max_answer = own.shape.max_length, own.shape.max_answer
        length = input_checks.whole_number(
            "max_seq_len", options.max_seq_len or length, special_count + 2, max_positions
        )

        overlap = options.doc_stride
        if overlap is None and (self._old_rules or options.max_seq_len):
            overlap = min(_OLD_DOC_STRIDE, length // 2)
        if overlap is not None and overlap >= length:
            raise BadInput(
                f"doc_stride ({overlap}) is an overlap, so it must be less than max_seq_len ({length})."
            )
        max_question = options.max_question_len or own.shape.max_question
        if max_question is not None:
            max_question = min(max_question, length - special_count - 1)
        shape = WindowShape(length, own.shape.advance, max_question, options.max_answer_len or max_answer)
        return Windower(own.tokens, shape, overlap)

    def _answers(
        self, examples: Sequence[Example], windower: Windower, options: Options
    ) -> Iterator[Found | list[Found]]:
        """Yield each example's answer, or a list of answers where there are several."""
        network = replace(self._reader.network, windower=windower)
        if options.batch_size:
            limit = min(options.batch_size, network.batch_limit or options.batch_size)
            network = replace(network, batch_limit=limit)
        if self._old_rules:
            windows = windower.cut(examples, cache=False)
            readings = network.read(windows, self._reader.stacks)
            each = (decode(windows, reading, options, windower.shape.max_answer) for reading in readings)
        else:
            reader = replace(self._reader, network=network, whole_words=options.align_to_words)
            if not options.align_to_words:
                reader = replace(reader, field_questions=frozenset())
            model = PostprocessedReader(reader, self._postprocessor_for(options))
            answers = model.answer(examples, Request(n_best=options.top_k)) if examples else []
            each = (as_found(answer, options.top_k) for answer in answers)
        for found in each:
            yield found[0] if len(found) == 1 else found

    def _postprocessor_for(self, options: Options) -> Postprocessor:
        """Let the model abstain as it was saved, unless the call says otherwise."""
        saved = self._postprocessor
        saved.check_confidence(lists=False)
        abstains = saved.null_threshold is not None or bool(saved.min_confidence)
        if options.handle_impossible_answer in (None, abstains):
            return saved
        # A confidence holds only for the threshold that it was fitted with.
        return Postprocessor(0.0 if options.handle_impossible_answer else None)
