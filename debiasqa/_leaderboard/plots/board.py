"""All plots of a board."""

from __future__ import annotations

import matplotlib

from debiasqa._leaderboard.plots.breakdowns import draw_by_position, draw_by_question
from debiasqa._leaderboard.plots.drawing import Plot, render
from debiasqa._leaderboard.plots.settings import draw_sweeps, draw_varied
from debiasqa._leaderboard.plots.styles import Styles
from debiasqa._leaderboard.plots.subsets import draw_heat_maps, draw_skews
from debiasqa._leaderboard.rows import Board


def board_plots(board: Board, styles: Styles) -> list[Plot]:
    """Draw a board's plots. The first shows F1 by question, or else by answer position."""
    with matplotlib.rc_context({"text.parse_math": False}):  # A method's name may hold dollar signs.
        first = board.tables[0]
        plots = []
        if board.ranks_orders:
            by_kind = {"place": [draw_by_position(board, table, styles) for table in board.tables]}
        else:
            if board.asks_fields:
                plots.append(render(board, draw_by_question(board, first, styles), "question", "question"))
            plots.append(render(board, draw_by_position(board, first, styles), "position", "position"))
            by_kind = {
                "skew": draw_skews(board, styles),
                "heat-map": draw_heat_maps(board),
                "sweep": draw_sweeps(board, styles),
            }
        by_kind["vary"] = draw_varied(board, styles)

        for kind, drawings in by_kind.items():
            for number, drawing in enumerate(drawings, 1):
                plots.append(render(board, drawing, kind, f"{kind}-{number}"))
        return plots
