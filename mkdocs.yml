site_name: justenough_jax
site_description: The core of machine learning in JAX, written to be read, checked and used.
strict: true
use_directory_urls: false # so that the site can be read from a folder, with no server
hooks: [docs/hooks.py]
exclude_docs: "*.py"
not_in_nav: source/
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            members_order: source
            merge_init_into_class: true
            show_if_no_docstring: true
            filters: ["!^_"]
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            line_length: 88

nav:
  - index.md
  - lessons.md
  - Experiments: [experiments.md, studies.md, results.md, monte-carlo.md]
  - Gradients: [gradcheck.md, backprop.md, network.md, curvature.md]
  - The mathematics: [formulas.md, numerics.md, naive-bayes.md, errata.md]
  - Speed: [benchmarks.md, devices.md]
  - Applications: [training.md, estimators.md, audit.md, data.md, model-files.md]
  - Reference: # docs/hooks.py makes each page from the module of that name
      - reference/information.md
      - reference/probability.md
      - reference/sampling.md
      - reference/moments.md
      - reference/summation.md
      - reference/montecarlo.md
      - reference/network.md
      - reference/network.training.md
      - reference/network.attribution.md
      - reference/network.curvature.md
      - reference/network.custom_vjp.md
      - reference/network.augment.md
      - reference/naive_bayes.md
      - reference/naive_bayes.bernoulli.md
      - reference/naive_bayes.multinomial.md
      - reference/naive_bayes.categorical.md
      - reference/naive_bayes.gaussian.md
      - reference/naive_bayes.posterior.md
      - reference/geometry.md
      - reference/geometry.neighbours.md
      - reference/anonymity.md
      - reference/anonymity.crowds.md
      - reference/anonymity.partition.md
      - reference/anonymity.pitman_yor.md
      - reference/anonymity.population.md
      - reference/gradcheck.md
      - reference/sweep.md
      - reference/report.md
      - reference/report.claims.md
      - reference/report.gradients.md
      - reference/checkpoint.md
      - reference/devices.md
      - reference/data.examples.md
      - reference/data.toy.md
      - reference/estimators.md
      - reference/audit.md
  - changelog.md
  - contributing.md
