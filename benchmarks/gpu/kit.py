"""`python -m benchmarks.gpu.kit TRAIN DEV`: pack all that a GPU node lacks into one folder."""

from __future__ import annotations

import gzip
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import click
import torch
from transformers import BertTokenizer

from benchmarks.gpu.__main__ import KIT, ROOT
from benchmarks.unused import as_line
from debiasqa import DebiasQAError, Example
from debiasqa._data.sampling import sample
from debiasqa._data.sources import DEMO
from debiasqa._model.pretrained import Pretrained, load_model
from debiasqa._runner.inputs import draw_training, read
from debiasqa._store.settings import RunSettings
from debiasqa._util.files import atomic, remove

SPEED_QUESTIONS = 6000
"""The unfiltered sample that the speed stages read. The control's questions are among them."""

_MOST_BYTES = 64 << 20
# What a usual PyTorch image lacks, with those of its needs that may be missing or too old there.
_WHEELS = (
    "pydantic",
    "pydantic-core",
    "annotated-types",
    "typing-extensions",
    "typing-inspection",
    "chardet",
    "lazy-loader",
    "platformdirs",
    "sentencex",
)
_PLATFORMS = ["manylinux2014_x86_64"] + [f"manylinux_2_{minor}_x86_64" for minor in range(17, 35)]


def with_vocabulary_of(texts: Iterable[str], pretrained: Pretrained) -> Pretrained:
    """Cut a BERT's vocabulary to the tokens of `texts`, which then give the same vectors as before."""
    tokenizer, model = pretrained.tokenizer, pretrained.model
    used = {id_ for row in tokenizer.backend_tokenizer.encode_batch(list(texts)) for id_ in row.ids}
    kept = sorted(used | set(tokenizer.all_special_ids))
    vocabulary = {token: id_ for id_, token in enumerate(tokenizer.convert_ids_to_tokens(kept))}
    vectors = model.get_input_embeddings().weight[kept].detach()
    model.set_input_embeddings(torch.nn.Embedding.from_pretrained(vectors, freeze=False))
    model.config.update({"vocab_size": len(kept), "pad_token_id": vocabulary[tokenizer.pad_token]})
    return Pretrained(model, BertTokenizer(vocab=vocabulary, do_lower_case=tokenizer.do_lower_case), None)


def pack_data_and_model(train: str, dev: str, model: str | None, folder: Path) -> None:
    """Write the questions that the `small` preset draws and some more, and a model cut down to them."""
    settings = RunSettings.resolve(None, {"preset": "small", "model": model})
    source = read(train, settings)
    biased = draw_training(source, settings, 0).train
    assert biased is not None
    wanted = {example.id for example in (*biased.examples, *sample(source.examples, SPEED_QUESTIONS))}
    sets = {
        "train": [example for example in source.examples if example.id in wanted],
        "dev": sample(read(dev, settings).examples, settings.max_eval),
    }
    for name, examples in sets.items():
        lines = "".join(map(as_line, examples))
        (folder / f"{name}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))

    texts = _texts(sets["train"]) | _texts(sets["dev"])
    for name in DEMO:
        texts |= _texts(read(name, settings).examples)
    cut = with_vocabulary_of(texts, load_model(settings.model, trained=False))
    # Without its span head, which each run makes from its own seed.
    Pretrained(cut.model.base_model.half(), cut.tokenizer, None).save(folder / "model")


def _texts(examples: Sequence[Example]) -> set[str]:
    return {text for example in examples for text in (example.question, example.context)}


def _pack_wheels(folder: Path, python: str) -> None:
    pip = [sys.executable, "-m", "pip", "--quiet"]
    target = ["--only-binary=:all:", f"--python-version={python}"]
    target += [f"--platform={platform}" for platform in _PLATFORMS]
    pinned = [f"{name}=={version(name)}" for name in _WHEELS]
    subprocess.run([*pip, "download", "--no-deps", "--dest", folder, *target, *pinned], check=True)
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)


def _checkout_size() -> int:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.split("\0")
    return _size(ROOT / name for name in names)


def _size(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())


@click.command()
@click.argument("train")
@click.argument("dev")
@click.option("--python", default="3.12", show_default=True, help="The node's version of Python.")
def main(train: str, dev: str, python: str) -> None:
    """Pack wheels, the small preset's encoder, and questions from SQuAD's TRAIN and DEV files."""
    try:
        with atomic(KIT) as draft:
            draft.mkdir()
            pack_data_and_model(train, dev, None, draft)
            _pack_wheels(draft / "wheels", python)
            remove(KIT)
    except (DebiasQAError, subprocess.CalledProcessError) as error:
        raise click.ClickException(str(error)) from error
    kit, checkout = _size(KIT.rglob("*")), _checkout_size()
    click.echo(f"{KIT} holds {kit / 2**20:.1f} MiB, and the checkout {checkout / 2**20:.1f} MiB.")
    if kit + checkout > _MOST_BYTES:
        raise click.ClickException(
            f"Together they are over the {_MOST_BYTES >> 20} MiB that should travel. "
            "docs/gpu-check.md says how to leave out the stored results."
        )


if __name__ == "__main__":
    main()
