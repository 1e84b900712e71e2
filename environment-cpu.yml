# Without CUDA. conda-forge's torch is not the pinned one, so nothing here is pinned.
name: fedsiege-cpu
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pytorch-cpu>=2.11
  - torchvision
  - pip
  - pip:
      - --editable .[dev]
variables:
  FEDSIEGE_CONDA: "true"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
