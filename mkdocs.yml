site_name: surehand
site_description: Robot perception that knows when it may be wrong
use_directory_urls: false # so that site/index.html opens without a server
theme:
  name: readthedocs
validation:
  anchors: warn
  links:
    not_found: info # pages also link to files in the repository; tests/test_docs.py checks those
nav:
  - index.md
  - tutorial.md
  - Using a model: [segmenting.md, grasping.md, watching.md, ros.md, forecasting.md, merging.md]
  - Your own parts: [teaching.md, data.md, training.md, evaluating.md, study.md]
  - Reference: [api.md, files.md, benchmarks.md, architecture.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
