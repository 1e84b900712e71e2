"""The node that brings a data set into the store."""

from importlib.util import find_spec
from pathlib import Path

from fedsiege.plan.graph import Graph, Step
from fedsiege.study.datasets import Dataset, ImageFiles

_EMBEDDED = {"bcw": "breast_cancer.csv", "digits": "digits.csv.gz"}


def _embedded_file(name: str) -> Path:
    # Found without importing scikit-learn, which takes a second.
    package = find_spec("sklearn")
    assert package, "scikit-learn is a dependency"
    return Path(str(package.origin)).parent / "datasets" / "data" / _EMBEDDED[name]


def add_source(graph: Graph, dataset: Dataset) -> str:
    path = dataset.path if isinstance(dataset, ImageFiles) else None
    if not isinstance(dataset, ImageFiles):
        module, content = "embedded", graph.content(_embedded_file(dataset.name))
    else:
        # The download is checked against its published checksum, so its name identifies it.
        module, content = "images", graph.content(path) if path else "download"
    step = Step(
        stage="download",
        task="data.download",
        settings={"name": dataset.name, "content": content},
        modules=(f"fedsiege.data.{module}",),
        title=dataset.name,
        stack=module,
        seconds=10 if module == "images" else 0.1,
        path=str(path) if path else None,
    )
    return graph.add(step)
