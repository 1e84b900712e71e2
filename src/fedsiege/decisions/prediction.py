"""`fedsiege predict`: scores new files with a stored run, and says what it did."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from fedsiege.analysis.row_scores import scorer
from fedsiege.analysis.statistics import SCORE_NAMES
from fedsiege.data.arrays import Array
from fedsiege.data.tables.join import JOINT
from fedsiege.decisions import new_files, party_files
from fedsiege.decisions.party_files import ReadingFlags
from fedsiege.errors import UserError
from fedsiege.models.choice import Choice
from fedsiege.models.predictor import PREDICTION, RARE, Answers, Predictor
from fedsiege.numerics.repeatability import make_repeatable
from fedsiege.report import manifest
from fedsiege.report.formats import csv_bytes
from fedsiege.settings.fields import counted
from fedsiege.store.store import Store, write_atomically


@dataclass(frozen=True)
class Options:
    reading: ReadingFlags = field(default_factory=dict)
    code: Sequence[Path] = ()
    test_rows: bool = False
    threshold: float | None = None


def _write(out: Path, content: bytes, store: Store) -> list[str]:
    """Earlier predictions are replaced only as they were written, which the store remembers."""
    written, lines = store.root / "predictions", []
    earlier = out.read_bytes() if out.is_file() else content
    if earlier != content and not (written / manifest.content_id(earlier)).exists():
        lines = [
            f"{out} was edited or came from other results, so it is now {manifest.set_aside(out)}"
        ]
    write_atomically(out, content)
    with suppress(OSError):  # a store may be someone else's
        written.mkdir(exist_ok=True)
        (written / manifest.content_id(content)).touch()
    return lines


def _refuse_overwrite(out: Path, inputs: Iterable[Path]) -> None:
    manifest.refuse_inputs(inputs, [out])
    head = out.read_bytes()[:10_000] if out.is_file() else b""
    headers = (f",{PREDICTION},{after}".encode() for after in ("probability_", "model\n"))
    if out.exists() and not any(header in head for header in headers):
        raise UserError(f"{out}: exists, and holds no predictions. Choose another --out.")


def _about_threshold(model: Predictor, threshold: float | None, chosen: bool) -> list[str]:
    if not (rarer := model.rarer_class()):
        return []
    name, share = model.classes[rarer[0]], rarer[1]
    if threshold:
        why = "" if chosen else ", its share of the training rows. --threshold sets another"
        return [f'"{name}" is predicted from a probability of {threshold:.3g}{why}.']
    seldom = (
        f'"{name}" has {share:.0%} of the training rows, so it is seldom the likeliest class. To '
        f"predict it more often, give --threshold {share:.2g}."
    )
    return [seldom] if share < RARE else []


def _about_scores(
    model: Predictor, answers: Answers, table: pd.DataFrame, labels: Array, test_rows: bool
) -> list[str]:
    known = ~np.isnan(labels)
    if len(set(labels[known])) < 2:
        return []
    outputs = dict.fromkeys(("r2", "mae"), answers.outputs)
    if model.classes:
        guessed = table[[PREDICTION]].to_numpy() == np.array(model.classes, object)
        outputs = {"accuracy": guessed, "balanced_accuracy": guessed, "auc": answers.outputs}
    truth = labels[known].astype(int if model.classes else float)
    listed = ", ".join(
        f"{SCORE_NAMES[name]} {scorer(name, own[known], truth)(np.ones(len(truth))):.4f}"
        for name, own in outputs.items()
    )
    some = "" if known.all() else f", on the {known.sum():,} rows that have one"
    caution = "" if test_rows else " Rows that the model was trained on flatter it."
    return [f"Against the labels in these files{some}: {listed}.{caution}"]


def predict(choice: Choice, arguments: Sequence[str], options: Options, out: Path) -> list[str]:
    """Writes the predictions, and returns what there is to say about them."""
    make_repeatable()
    files = party_files.named_files(arguments)
    _refuse_overwrite(out, files.values())
    model, test_rows = Predictor(choice, options.code), options.test_rows
    settings, threshold = model.settings, model.threshold(options.threshold)
    threshold = options.threshold if test_rows else threshold  # as the run was scored
    roles = party_files.roles(files, settings, model.used)
    sources = party_files.as_in_training(roles, settings, options.reading)
    given = new_files.read(model, sources, test_rows)
    answers = model.answer(given.parties, as_trained=test_rows)

    stand_ins = Counter(name for name in answers.models if name != choice.name)
    table = model.table(answers, threshold, named=bool(stand_ins) or not settings.is_original)
    kept = [
        id.split(JOINT) for id, answered in zip(given.ids, answers.rows, strict=True) if answered
    ]
    ids = pd.DataFrame(kept, columns=list(settings.id) or ["row"])
    moved = _write(out, csv_bytes(pd.concat([ids, table], axis=1)), choice.store)

    lines = [f"Run {choice.run.key}: {choice.title}.", *given.notices]
    lines += [f"This model does not use {p}." for p in settings.parties if p not in model.used]
    lines += [f"The model {name} answered {counted(n, 'row')}." for name, n in stand_ins.items()]
    if lost := len(given.ids) - len(ids):
        lines.append(f"{lost:,} rows are not scored: no stored model has only their parties.")
    lines += [f"Warning: {text}" for text in answers.warnings]
    lines += _about_threshold(model, threshold, options.threshold is not None)
    lines += _about_scores(model, answers, table, given.labels[answers.rows], test_rows)
    return [*lines, *moved, f"Wrote {counted(len(ids), 'prediction')} to {out}"]
