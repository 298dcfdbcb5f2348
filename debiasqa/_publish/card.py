"""The model card. It has figures and names, and no question, passage or path."""

from __future__ import annotations

from typing import Any

from huggingface_hub import ModelCardData

from debiasqa._evaluation.slices import flat
from debiasqa._leaderboard.markup import markdown_text, template
from debiasqa._leaderboard.names import describe
from debiasqa._store.result import Result, Saved


def card(name: str, record: Saved, result: Result, findings: dict[str, Any] | None) -> str:
    """Write the card of a published model. `findings` are those of its audit, if it had one."""
    is_from_hub = bool(record.model.revision)
    header = ModelCardData(
        language=record.config["language"],
        base_model=record.model.name.partition("@")[0] if is_from_hub else None,
        library_name="transformers",
        pipeline_tag="question-answering",
        tags=["debiasqa"],
    )
    body = template("card.md.jinja", markdown_text, "debiasqa._publish").render(
        name=name,
        record=record,
        result=result,
        methods=[(describe(plugin).title, plugin) for plugin in record.plugins],
        scores={set_name: flat(slices) for set_name, slices in result.scores.items()},
        findings=findings,
    )
    return f"---\n{header.to_yaml()}\n---\n\n{body}"
