load_from:
  - python_module: gub_pipeline.definitions
