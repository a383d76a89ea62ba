site_name: bayesda
site_description: Bayesian dimensional analysis on PyMC and ArviZ
theme:
  name: material
  font: false
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
exclude_docs: |
  *.py
  *.pyc
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
nav:
  - index.md
  - ideas.md
  - which-call.md
  - other-tools.md
  - Guides:
      - analyse.md
      - fit.md
      - check.md
      - sensitivity.md
      - curve.md
      - sums.md
      - formulas.md
      - discover.md
      - laboratory.md
      - boxcox.md
      - distributions.md
      - pymc.md
      - plots.md
  - Methods:
      - methods/analyse.md
      - methods/models.md
      - methods/inference.md
      - methods/curve.md
      - methods/check.md
      - methods/formulas.md
      - methods/discover.md
      - methods/boxcox.md
      - methods/distributions.md
  - Reference:
      - api.md
      - cli.md
      - input.md
      - saved-fits.md
      - figures.md
