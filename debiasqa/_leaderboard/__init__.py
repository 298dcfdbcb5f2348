"""From result files to ranked tables, plots and pages. It needs no model and no torch."""
