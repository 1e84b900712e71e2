import os

from fedsiege.numerics import make_repeatable

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
os.environ["DVC_NO_ANALYTICS"] = "1"
for name in ("MLFLOW_TRACKING_URI", "FEDSIEGE_STORE"):
    os.environ.pop(name, None)

make_repeatable()
