"""An export's model card. It has settings and figures, and no name that the user wrote."""

from __future__ import annotations

from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._readers.model import DEFAULT_THRESHOLD
from debiasqa._store.result import Export

_HEAD = """\
# An extractive question-answering model in ONNX

`debiasqa.Answerer(FOLDER)` answers with it, and `requirements.txt` lists what that needs.

| Setting | Value |
|---|---|
"""


def export_card(export: Export) -> str:
    """Write the card as Markdown."""
    config = export.config
    threshold = config.get(DEFAULT_THRESHOLD) if export.null_threshold is None else export.null_threshold
    rows = {
        "Precision": "int8" if export.int8 else "float32",
        "Language": f"`{config['language']}`",
        "Scorer": f"`{choose_scorer(config['language'], config['scorer'])}`",
        "Plugins": ", ".join(f"`{plugin.name}`" for plugin in export.plugins) or "None",
        "Null threshold": "None" if threshold is None else f"{threshold:.2f}",
        "Confidence": "Fitted" if export.confidence else "None",
    }
    card = _HEAD + "".join(f"| {setting} | {value} |\n" for setting, value in rows.items())
    agreement = export.agreement
    if agreement:
        card += (
            f"\nOf its answers to {agreement.questions:,} questions, {agreement.same:.1f}% are those of the "
            f"model that it came from. Its F1 there is {agreement.export_f1:.1f}, and that model's "
            f"{agreement.model_f1:.1f}.\n"
        )
    return card
