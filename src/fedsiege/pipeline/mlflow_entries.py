"""What MLflow is told of one run, as plain values."""

from dataclasses import dataclass

from fedsiege.analysis.runs import caveat
from fedsiege.plan.graph import Row, StudyOutline
from fedsiege.settings.fields import flatten, plain
from fedsiege.store.records import Record
from fedsiege.store.store import Store

KEY_TAG = "fedsiege.key"
MAIN_PARTS = ("training", "internal")
"""Their scores go by their plain names. Another evaluation's start with its own."""


@dataclass(frozen=True)
class Entry:
    study: StudyOutline
    row: Row
    parts: dict[str, Record]
    """Until the run is finished, only its training, which may be a checkpoint."""
    finished: bool

    @classmethod
    def read(cls, study: StudyOutline, row: Row, store: Store, stored: set[str]) -> "Entry | None":
        """None for a run that has stored nothing yet."""
        if stored.issuperset(row.parts.values()):
            parts = {part: store.record(key) for part, key in row.parts.items()}
            return cls(study, row, parts, finished=True)
        key = row.parts["training"]
        record = store.record(key) if key in stored else store.checkpoint_record(key)
        return cls(study, row, {"training": record}, finished=False) if record else None

    @property
    def training(self) -> Record:
        return self.parts["training"]

    def name(self) -> str:
        """What tells a study's runs apart, with the most telling first: MLflow cuts names short."""
        columns = self.row.columns
        if "method" in columns:
            return "{method}, seed {seed}".format_map(columns)
        attack = "{attack} by {attacker}" if columns["attacker"] else "clean"
        rest = ", defense {defense}, {parties} parties, {activation}, seed {seed}"
        return (attack + rest).format_map(columns)

    def tags(self) -> dict[str, str]:
        record, row = self.training, self.row
        tags = {KEY_TAG: row.key, "caveat": caveat(self.study, record), "preset": self.study.preset}
        tags |= {f"provenance.{fact}": value for fact, value in record.provenance.items()}
        tags |= {f"fedsiege.{role}": key for role, key in (record.parents | row.parts).items()}
        return {tag: value for tag, value in tags.items() if value}

    def parameters(self) -> dict[str, str]:
        settings = flatten(self.training.settings) | {"seed": self.training.seed}
        if evaluation := self.parts.get("internal"):
            settings |= flatten(evaluation.settings, "evaluation.")
        return {name: plain(value) for name, value in settings.items()}

    def points(self, first_epoch: int) -> list[tuple[str, int, float]]:
        """Each metric's name, step and value: the curves from `first_epoch`, and the scores."""
        points = [
            (curve, epoch, values[epoch])
            for curve, values in self.training.curves.items()
            for epoch in range(first_epoch, len(values))
        ]
        return points + [(name, 0, value) for name, value in self._scores().items()]

    def _scores(self) -> dict[str, float]:
        scores = {}
        for part, record in self.parts.items() if self.finished else ():
            prefix = "" if part in MAIN_PARTS else f"{part}."
            for name, value in record.result.items():
                if isinstance(value, float | int) and name not in record.curves:
                    scores[prefix + name] = float(value)
        return scores
