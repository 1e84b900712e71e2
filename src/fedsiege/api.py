"""The Python interface. Its imports wait for a call, since every command imports the package."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedsiege.errors import UserError

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn

PathLike = str | os.PathLike[str]


def run_study(
    study: PathLike | Mapping[str, Any],
    out: PathLike,
    *,
    store: PathLike | None = None,
    jobs: int | None = None,
    track: bool = False,
) -> "pd.DataFrame":
    """Does what `fedsiege run` does, and returns the rows of `results.csv`, one for each run.

    `study` is a file, or its settings with paths relative to the working folder. For a suite, a
    first column names each row's study. Bad input raises `UserError`.

        >>> runs = run_study({"dataset": "bcw", "attacks": ["none", "sign_flip"]}, "out")
        >>> runs.groupby(["attack", "attacker"])["accuracy"].mean()
    """
    import pandas as pd

    from fedsiege.pipeline import local
    from fedsiege.settings.files import from_text, load

    if isinstance(study, Mapping):
        text = json.dumps(dict(study), indent=1, ensure_ascii=False, default=_plain)
        request = from_text(text.encode(), Path("study"))
    else:
        request = load(Path(study))
    store = store or os.environ.get("FEDSIEGE_STORE")
    plan, folder = local.plan_request(request, jobs=jobs), Path(store) if store else None
    with local.carried_out(plan, local.Options(Path(out), folder, jobs, track)) as results:
        frames = {name: own.frames["results.csv"] for name, own in results.sections.items()}
    joined = pd.concat(frames, names=["study"]).reset_index("study", drop=not request.suite)
    return joined.reset_index(drop=True)


def load_model(
    results: PathLike,
    *,
    key: str,
    store: PathLike | None = None,
    code: PathLike | Sequence[PathLike] = (),
) -> "nn.Module":
    """The model of one run as ordinary PyTorch modules, on the CPU and in evaluation mode.

    `results` is a folder of results, and `key` is from its `results.csv`. `code` names the file of
    a custom network or defense, which is the only code that is run. Bad input raises `UserError`.

        >>> model = load_model("out", key=runs.key[0])
        >>> inputs, labels = model.test_data()
        >>> (model(*inputs).argmax(dim=1) == labels).double().mean()
    """
    import torch

    from fedsiege.models import lookup, personalized, vertical

    runs, parts = lookup.find_run(Path(results), key, Path(store) if store else None)
    files = [code] if isinstance(code, str | os.PathLike) else code
    task = runs.record(parts["training"]).task
    with torch.random.fork_rng(devices=[]):  # building layers draws from the caller's generator
        if task == "vertical.train":
            return vertical.load(runs, parts["training"], [Path(file) for file in files]).eval()
        if task == "personalized.train":
            return personalized.load(runs, parts).eval()
    raise UserError(f"{key}: is no run, but a {task}. Take a key from results.csv.")


def _plain(value: object) -> object:
    """Paths, ranges and NumPy's values, as a study file would hold them."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise UserError(f"study: {value!r} is not a setting. Use text, numbers, lists and dicts.")
