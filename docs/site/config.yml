# The manual's theme and navigation, in Zensical's format. build.py gathers the pages.
site_name: debiasqa
site_description: Find and remove answer-position bias in extractive question answering.
docs_dir: pages
site_dir: site

theme:
  font: false  # The site asks no other host for anything.
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - admonition
  - attr_list
  - mkdocs-click
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}

nav:
  - Home: README.md
  - Guides:
      - Your data: docs/guide.md
      - Adapting a model: docs/adapting.md
      - Forms and receipts: docs/forms.md
      - Retrieved documents: docs/documents.md
      - Shipping: docs/shipping.md
      - Your own Trainer: docs/trainer.md
      - Writing a plugin: docs/tutorial.md
      - Contributing: CONTRIBUTING.md
  - Reference:
      - Training and evaluating: docs/commands.md
      - Audit: docs/audit.md
      - Shortcuts: docs/shortcuts.md
      - Answering: docs/answering.md
      - Deployment: docs/deployment.md
      - Data: docs/data.md
      - Models: docs/models.md
      - Language models: docs/language-models.md
      - Scoring: docs/scoring.md
      - Suites: docs/bench.md
      - Leaderboards: docs/leaderboard.md
      - Devices: docs/devices.md
      - GPU check: docs/gpu-check.md
      - Command line: docs/site/command-line.md
      - Python API: api.md
      - Changelog: CHANGELOG.md
  - Plugins:  # build.py adds the cards.
      - Methods and hooks: docs/plugins.md
  - Measurements:
      - The paper: docs/paper.md
      - Debiasing: docs/results.md
      - Answering: docs/results-answering.md
      - The audit: docs/results-audit.md
      - Speed: docs/speed.md
  - Leaderboard:
      - Tables: benchmarks/leaderboard/leaderboard.md
      - With filters and sorting: benchmarks/leaderboard/leaderboard.html
