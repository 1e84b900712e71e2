import os

import pytest
import torch

from fedsiege.numerics.repeatability import make_repeatable
from fedsiege.store.store import Store

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
os.environ["DVC_NO_ANALYTICS"] = "1"
for name in ("MLFLOW_TRACKING_URI", "FEDSIEGE_STORE"):
    os.environ.pop(name, None)

make_repeatable()


@pytest.fixture(autouse=True)
def _cpu_only(request, monkeypatch):
    """Only a CPU promises bitwise equal results, so a test sees a GPU only if it asks for one."""
    if not request.node.get_closest_marker("cuda"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")
