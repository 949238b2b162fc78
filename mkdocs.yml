site_name: jaxest
site_description: Likelihood fits, Fisher information, Cramér-Rao bounds and Monte Carlo studies on JAX
use_directory_urls: false # so that the built pages can be read from disk

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Overview: index.md
  - Guide:
      - models.md
      - fitting.md
      - information.md
      - inference.md
      - studies.md
      - estimators.md
      - plots.md
      - clusters.md
      - random.md
      - special.md
      - switching.md
  - About:
      - accuracy.md
      - performance.md
      - architecture.md
  - API reference:
      - reference/models.md
      - reference/fitting.md
      - reference/information.md
      - reference/inference.md
      - reference/studies.md
      - reference/estimators.md
      - reference/plots.md
      - reference/random.md
      - reference/special.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            show_attribute_values: false
            separate_signature: true
            line_length: 88
            members_order: [__all__, source]
            docstring_section_style: list
            # Public in name, but only for JAX or for other parts of the package.
            filters: ["!^_", "!^tree_(un)?flatten$", "!^(runner|method|tails)$"]
