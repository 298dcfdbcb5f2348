import json

import pytest

import debiasqa
from tests import tiny

GRIDS = """
[grids.main]
methods = ["none", "lm", "lm,cfeqa"]
seeds = [0, 1]
eval = ["dev"]

[grids.others]
methods = ["none"]
subsets = [2, "control"]
eval = ["dev"]

[grids.alpha]
methods = ["lm,cfeqa"]
eval = ["dev"]
sweep = "cfeqa.alpha=0,1,2"
"""


@pytest.fixture(scope="session")
def write_suite(tmp_path_factory, recipe):
    """Write a suite on tiny data: `write_suite(grids, **changed_settings)`."""
    train = tiny.write_rows(tmp_path_factory.mktemp("suite") / "train.jsonl", tiny.examples(40, seed=1))

    def write(grids=GRIDS, **changes):
        settings = {key: recipe[key] for key in ("model", "batch_size", "lr", "max_length")} | {"epochs": 1}
        tables = {"settings": settings | changes, "data": {"train": train, "dev": recipe["eval"]}}
        text = "".join(
            f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
            for name, table in tables.items()
        )
        path = tmp_path_factory.mktemp("suite") / "suite.toml"
        path.write_text(text + grids)
        return path

    write.train = train
    return write


@pytest.fixture(scope="session")
def benched(tmp_path_factory, write_suite):
    """The folder and the report of the whole suite. Tests must not change the folder."""
    out = tmp_path_factory.mktemp("bench")
    return out, debiasqa.bench(write_suite(), out=out, device="cpu")
