"""The nodes that bring data sets and pretrained weights into the store."""

from importlib.util import find_spec
from pathlib import Path

from fedsiege.plan.graph import Graph, Step
from fedsiege.study.datasets import CelebA, Dataset, ImageDataset, ImageFiles
from fedsiege.study.federation import MobileNet
from fedsiege.study.tables import Tables

_EMBEDDED = {"bcw": "breast_cancer.csv", "digits": "digits.csv.gz"}


def _embedded_file(name: str) -> Path:
    # Found without importing scikit-learn, which takes a second.
    package = find_spec("sklearn")
    assert package, "scikit-learn is a dependency"
    return Path(str(package.origin)).parent / "datasets" / "data" / _EMBEDDED[name]


def _add(graph: Graph, task: str, name: str, module: str, path: Path | None) -> str:
    if name in _EMBEDDED:
        content = graph.content(_embedded_file(name))
    else:
        # A download is checked against its published checksum, so its name identifies it.
        content = graph.content(path) if path else "download"
    step = Step(
        stage="download",
        task=task,
        settings={"name": name, "content": content},
        modules=(f"fedsiege.data.{module}",),
        title=name,
        stack=module,
        seconds=0.1 if name in _EMBEDDED else 20,
        path=str(path) if path else None,
    )
    return graph.add(step)


def add_source(graph: Graph, dataset: Dataset | ImageDataset) -> str:
    if not isinstance(dataset, ImageFiles):
        return _add(graph, "data.download", dataset.name, "embedded", None)
    module = "celeba" if isinstance(dataset, CelebA) else "images"
    return _add(graph, "data.download", dataset.name, module, dataset.path)


def add_tables(graph: Graph, dataset: Tables) -> str:
    """A user's tables are joined and shared out in one node, since a store holds no text."""
    paths = {role: file.path or Path() for role, file in dataset.sources().items()}
    step = Step(
        stage="partition",
        task="data.join_tables",
        settings={
            "dataset": dataset.model_dump(mode="json"),
            "parties": dataset.parties,  # in order, which the digest of a mapping ignores
            "content": {role: graph.content(path) for role, path in paths.items()},
        },
        modules=("fedsiege.data.tables",),
        title="tables",
        stack="tables",
        files={role: str(path) for role, path in paths.items()},
    )
    return graph.add(step)


def add_weights(graph: Graph, network: MobileNet) -> str:
    return _add(
        graph, "data.download_weights", network.hub or network.name, "weights", network.path
    )
