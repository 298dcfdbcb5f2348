"""From result files to ranked tables, plots and pages. It needs neither the models nor the data.

`entries` reads the results, `seeds` groups them by method, and `ranking` turns those groups into the plain
data of `rows`. Every page is rendered from that data alone: by `records` for CSV, JSON and the terminal,
by `sections` and `pages` for Markdown, HTML and LaTeX, and by `plots`.
"""
