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
      - factors.md
      - groups.md
      - linking.md
      - choosing.md
      - own-models.md
  - Reference:
      - data.md
      - models.md
      - summary.md
      - scores.md
      - fit-checks.md
      - figures.md
      - compare.md
      - saving.md
      - from-mirt.md
      - limits.md
      - api.md
  - Method and evidence:
      - method.md
      - set-inverse.md
      - coverage.md
      - agreement.md
      - speed.md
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
