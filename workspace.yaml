load_from:
  - python_module:
      module_name: em_dagster.definitions
