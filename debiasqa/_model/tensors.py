"""Reading and writing safetensors files, with a checksum and errors that name the file."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from debiasqa._store.migrate import migrate
from debiasqa._util.errors import DebiasQAError, first_line
from debiasqa._util.files import atomic, atomic_folder


@contextmanager
def atomic_tensors(path: Path, *, folder: bool = False) -> Iterator[Path]:
    """Yield a draft path as `atomic` does, for writers that report a full disk as a safetensors error."""
    writing = atomic_folder(path) if folder else atomic(path)
    with writing as draft:
        try:
            yield draft
        except SafetensorError as error:
            raise OSError(first_line(error)) from error
        # safetensors makes its files private. Give them the permissions of the folder they are in.
        for file in (draft, *draft.rglob("*")):
            if file.is_file():
                file.chmod(file.parent.stat().st_mode & 0o644)


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: object = None) -> None:
    """Write tensors with a checksum, and with `notes`, which can be anything that JSON holds."""
    # Copies, because safetensors refuses tensors that share memory.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    text = json.dumps(notes)
    with atomic_tensors(path) as draft:
        save_file(copies, draft, metadata={"notes": text, "sha256": tensor_checksum(copies, text)})


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    """Read the tensors and the notes that `write_tensors` wrote."""
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        if "notes" not in metadata:
            raise ValueError("debiasqa did not write it")
        header = migrate(metadata | {"notes": json.loads(metadata["notes"])}, path)
        if header["sha256"] is not None and header["sha256"] != tensor_checksum(tensors, metadata["notes"]):
            raise ValueError("its checksum does not match")
        return tensors, header["notes"]
    except (OSError, SafetensorError, ValueError) as error:
        raise DebiasQAError(f"{path} is missing or damaged ({first_line(error)}).") from error


def tensor_checksum(tensors: Mapping[str, Tensor], notes: str = "") -> str:
    """Hash the names and the bytes of tensors, with the text of their notes."""
    total = hashlib.sha256(notes.encode())
    for name in sorted(tensors):
        total.update(name.encode())
        total.update(tensors[name].cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return total.hexdigest()
