"""The trained models that a suite keeps, and that its cells share."""

from __future__ import annotations

import logging
from contextlib import suppress
from pathlib import Path

from debiasqa._bench.plan import Cell
from debiasqa._data.by_text import Draw
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import Identity, changes
from debiasqa._store.stored import MODELS
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import file_name

_log = logging.getLogger("debiasqa")


def model_folder(out: Path, cell: Cell, wanted: Identity) -> RunFolder:
    """Return the folder of the model with this identity, finished or stopped, or else a new folder.

    A model is found by the identity in its run.json. The hash in a folder's name only keeps names apart.
    """
    subset, seed = cell.path.parent.name, cell.settings.seed
    for path in sorted((out / MODELS).glob(f"{subset}-*-seed{seed}-*/")):
        with suppress(DebiasQAError):  # A damaged model is passed over.
            if _holds(RunFolder(path), wanted, cell):
                return RunFolder(path)
    plugins = "+".join(wanted.plugins) or "none"
    ending = f"text-{wanted.digest()}" if cell.draw == "text" else wanted.digest()
    return RunFolder(out / MODELS / file_name(f"{subset}-{plugins}-seed{seed}-{ending}"))


def draws_of_models(out: Path) -> set[Draw]:
    """Return the draws of the models in a suite's folder, finished or stopped, as their names give them."""
    names = [file.parent.name for file in out.glob(f"{MODELS}/*/run.json")]
    return {"text" if name.rpartition("-")[0].endswith("-text") else "ids" for name in names}


def _holds(folder: RunFolder, wanted: Identity, cell: Cell) -> bool:
    """Tell whether a folder holds the wanted model."""
    stored = folder.read_manifest().identity
    if changes(stored, wanted):
        return False
    if stored.has_known_code:
        return True
    if _has_same_versions(folder, cell):
        _log.warning("%s has no record of its plugins' code, so that cannot be checked.", folder.path)
        return True
    return False


def _has_same_versions(folder: RunFolder, cell: Cell) -> bool:
    """Compare the versions of third parties' plugins, which a run records only at its end."""
    if not folder.result.exists():
        # A package is trusted until then. A file is not, since its version is a hash of its code.
        return not any(":" in spec for spec in cell.training.plugins)
    stored = {(p.name, p.version) for p in folder.read_result().plugins if not p.is_bundled}
    return stored <= {(plugin.name, plugin.version) for plugin in cell.plugins.values()}
