"""The Python interface. Its imports wait for a call, since every command imports the package."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from fedsiege.errors import UserError

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn

    from fedsiege.prediction.table_model import TableModel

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
        frames = {name: section.frames["results.csv"] for name, section in results.sections.items()}
    joined = pd.concat(frames, names=["study"]).reset_index("study", drop=not request.suite)
    return joined.reset_index(drop=True)


def assess(
    tables: "Mapping[str, pd.DataFrame]",
    *,
    label: str,
    out: PathLike,
    id: str | Sequence[str] = (),
    value_only: bool = False,
    trust: str | Sequence[str] = (),
    min_gain: float | None = None,
    folds: int | None = None,
    seeds: int | None = None,
    store: PathLike | None = None,
    jobs: int | None = None,
    track: bool = False,
    **settings: Any,
) -> "pd.DataFrame":
    """Does what `fedsiege assess` does, and returns a row for each partner, by its name.

    `tables` has each party's frame by its name. `settings` are keys of a `tables` data set, such as
    `exclude` or `time`. The frames are copied to `out/inputs`. Bad input raises `UserError`.

        >>> verdicts = assess({"bank": bank, "shop": shop}, id="id", label="defaulted", out="out")
        >>> verdicts.loc["shop", ["verdict", "gain", "low", "high"]]
    """
    import pandas as pd

    from fedsiege.assessment import frames, request
    from fedsiege.pipeline import local
    from fedsiege.report import verdict_file

    if not isinstance(tables, Mapping):
        raise UserError("assess takes a dict of DataFrames, by the parties' names.")
    if "group" in settings:  # as the flag is called
        settings["group_by"] = settings.pop("group")
    given = json.dumps({**({"id": id} if id else {}), "label": label, **settings}, default=_plain)
    trusted, out = [trust] if isinstance(trust, str) else trust, Path(out)
    files = frames.write(tables, out / "inputs", by_position=not id)
    asked = request.AssessmentRequest(
        files, json.loads(given), {}, folds, seeds, trusted, value_only, min_gain
    )
    with frames.errors_in_pythons_terms(files):
        study = request.study_for(asked, out)
    with local.reserved(out):
        file = request.write_study(study, out, Path(store) if store else None, track)
        run_study(file, out, store=store, jobs=jobs, track=track)
        partners = json.loads((out / verdict_file.NAME).read_bytes())["partners"]
    flat = pd.json_normalize(list(partners.values()), sep="_")
    return flat.set_axis(pd.Index(partners, name="partner"))


@overload
def load_model(
    results: PathLike,
    *,
    key: str,
    store: PathLike | None = None,
    code: PathLike | Sequence[PathLike] = (),
    state: PathLike | None = None,
) -> "nn.Module": ...


@overload
def load_model(
    results: PathLike,
    *,
    defense: str | None = None,
    store: PathLike | None = None,
    code: PathLike | Sequence[PathLike] = (),
    state: PathLike | None = None,
) -> "TableModel": ...


def load_model(
    results: PathLike,
    *,
    key: str | None = None,
    defense: str | None = None,
    store: PathLike | None = None,
    code: PathLike | Sequence[PathLike] = (),
    state: PathLike | None = None,
) -> "nn.Module | TableModel":
    """A model from a folder of results, on the CPU. Bad input raises `UserError`.

    Without `key`, it is the recommended model, or the one that `defense` names. It predicts from
    DataFrames.

        >>> load_model("out").predict({"bank": bank, "shop": shop})

    With a `key` from `results.csv`, it is that run as ordinary PyTorch modules, in evaluation mode.

        >>> model = load_model("out", key=runs.key[0])
        >>> inputs, labels = model.test_data()
        >>> (model(*inputs).argmax(dim=1) == labels).double().mean()

    `code` names the file of a custom network or defense, which is the only code that is run.
    `state` names a file in which `save_state` has kept what a `late_labels` model learned in use.
    """
    files = [Path(file) for file in ([code] if isinstance(code, str | os.PathLike) else code)]
    folder, store = Path(results), Path(store) if store else None
    model: nn.Module | TableModel
    if key is None:
        from fedsiege.prediction import predictor, selection, table_model

        selected = selection.select(folder, store, selection.ModelQuery(defense))
        model = table_model.TableModel(predictor.Predictor(selected, files))
    elif defense:
        raise UserError("A key names one run, with its defense. Give key or defense.")
    else:
        from fedsiege.models.loader import load_run
        from fedsiege.store.lookup import store_with

        model = load_run(store_with(key, folder, store), key, files)
    if state:
        if not callable(load_state := getattr(model, "load_state", None)):
            raise UserError("state: only a model with the defense late_labels has one.")
        load_state(state)
    return model


def _plain(value: object) -> object:
    """Paths, ranges and NumPy's values, as a study file would hold them."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise UserError(f"study: {value!r} is not a setting. Use text, numbers, lists and dicts.")
