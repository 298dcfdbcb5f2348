"""From result files to ranked tables, plots and pages. It needs neither the models nor the data.

`reading` makes `entries` of the results, `grouping` sorts them into boards, `seeds` groups them by method,
and `ranking` turns those groups into the data of `rows`. Every page is rendered from that data alone: by
`records` for CSV, JSON and the terminal, by `sections` and `pages` for the other formats, and by `plots`.
"""
