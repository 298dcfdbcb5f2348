"""Deciding which results may be committed: the cells of our suites, and well-formed submissions.

It needs no submitted plugin. `leaderboard --verify` checks the scores.
"""

from pathlib import Path
from typing import NamedTuple

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._bench.plan import plan_cells
from debiasqa._bench.submit import sounds_bundled
from debiasqa._bench.suite import Method, read_suite
from debiasqa._store.folder import RunFolder
from debiasqa._store.settings import RunSettings, Use
from debiasqa._store.stored import MODELS
from debiasqa._store.submission import SUBMISSION, read_submission

SHARED_SETTINGS = [*RunSettings.named(Use.RECIPE), "answer_sentence", "answer_share", "max_train", "max_eval"]


class Benched(NamedTuple):
    """The arguments of a `bench` command whose results are committed, all or in part."""

    suite: str | Path
    out: Path
    model: str | None = None


def faults(results, suites):
    """Say, by folder, what is wrong with the results."""
    found, ours = {}, set()
    for suite, out, model in suites:
        for cell in debiasqa.bench(suite, out=out, model=model, dry_run=True)["cells"]:
            if cell["state"] == "finished":
                ours.add(out / cell["path"])
            elif cell["state"] == "failed":
                found[out / cell["path"]] = cell["error"]

    folders = {file.parent for name in ("result.json", SUBMISSION) for file in results.rglob(name)}
    for path in folders - found.keys():
        try:
            if path.parent.name == MODELS and not RunFolder(path).read_result().scores:
                continue  # It is a model that was trained here, which git ignores.
            fault = _bundled_fault(path) if path in ours else _submission_fault(path, suites, ours)
        except DebiasQAError as error:
            fault = str(error)
        if fault:
            found[path] = fault
    return found


def _bundled_fault(path):
    plugins = RunFolder(path).read_result().plugins
    if (path / SUBMISSION).exists() or not all(plugin.is_bundled for plugin in plugins):
        return "It is an outsider's result in the place of a bundled one."
    return None


def _submission_fault(path, suites, ours):
    result = RunFolder(path).read_result()
    submission = read_submission(RunFolder(path), result)
    if submission is None or result.cell is None:
        return "It is no cell of a bundled suite, and was not made with `bench --submit`."
    if {file.name for file in path.iterdir()} != {"result.json", "spans.json", SUBMISSION}:
        return "It holds other files than a submission has."
    names = [result.cell.method, *(plugin.name for plugin in result.plugins if not plugin.is_bundled)]
    if any(sounds_bundled(name) for name in names) or submission.package.lower() == "debiasqa":
        return "It passes for a bundled method."

    out = path.parents[2]
    benched = [one for one in suites if (Path(one.suite).stem, one.out) == (submission.suite, out)]
    if not benched:
        return f"The results of the suite '{submission.suite}' do not belong in {out}."
    expected = _expected_cells(benched[0], submission, result)
    if expected.get(path) != result.seed:
        return "It is no cell of the grids that it names."
    if not all((other / SUBMISSION).exists() for other in expected):
        return "Other cells of its grids are missing. Submit every seed."
    neighbours = [RunFolder(other).read_result() for other in ours if other.parent == path.parent]
    if not any(_share_a_table(result, neighbour) for neighbour in neighbours):
        return "No bundled result beside it has its model, data and settings."
    return None


def _expected_cells(benched, submission, result):
    """Return the seed of each cell that the submitted method has in its grids, by folder."""
    suite = read_suite(benched.suite)
    grids = suite.chosen(submission.grids)
    stand_in = Method(plugins=[plugin.name for plugin in result.plugins if plugin.is_bundled])
    cells = plan_cells(suite.with_only(result.cell.method, stand_in, grids), grids, {"model": benched.model})
    return {benched.out / cell.path: cell.settings.seed for cell in cells}


def _share_a_table(first, second):
    """Tell whether two results have the same model, settings and data, in one copy or in two."""
    models = {(one.model.name, one.model.revision or one.model.sha256) for one in (first, second)}
    if len(models) > 1 or first.scores.keys() != second.scores.keys():
        return False
    if any(first.config.get(name) != second.config.get(name) for name in SHARED_SETTINGS):
        return False
    roles = ["train", *(f"eval/{name}" for name in first.scores)]
    return all(_is_same_data(first.data.get(role), second.data.get(role)) for role in roles)


def _is_same_data(first, second):
    if first is None or second is None:
        return first is second
    text_hashes = [record.source_text_sha256 or record.text_sha256 for record in (first, second)]
    if all(text_hashes):
        return text_hashes[0] == text_hashes[1]
    return first.whole_sha256 == second.whole_sha256
