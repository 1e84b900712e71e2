# conda-forge has no Snakemake, so conda supplies Python and pip installs the pinned rest.
name: fedsiege
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
variables:
  FEDSIEGE_CONDA: "true"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
