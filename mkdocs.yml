site_name: pymc_fiducial
site_description: Generalized fiducial inference for item response models, as a PyMC step method

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

nav:
  - Getting started: index.md
  - Guides:
      - calibrate.md
      - data.md
      - models.md
      - groups.md
      - linking.md
      - own-models.md
      - summary.md
      - factors.md
      - scores.md
      - fit-checks.md
      - figures.md
      - choosing.md
      - compare.md
      - saving.md
      - from-mirt.md
  - Background:
      - method.md
      - set-inverse.md
      - limits.md
  - Measurements:
      - coverage.md
      - agreement.md
      - speed.md
  - Reference:
      - api.md
      - contributing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3/es5/tex-chtml.js

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
