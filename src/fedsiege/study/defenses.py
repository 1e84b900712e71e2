"""Settings of the defenses. The defense `x` is implemented in `vertical/defenses/x.py`."""

from typing import Annotated, Literal

from pydantic import Field

from fedsiege.study.fields import ByName, Count, Labelled, Number


class _Defense(Labelled):
    @property
    def changes_pretraining(self) -> bool:
        """Whether it acts in the clean epochs, and so cannot share the undefended pretraining."""
        return False


class NoDefense(_Defense):
    name: Literal["none"] = "none"


class CcVfed(_Defense):
    """CC-VFed, section 4.1. The fields after `max_flagged` choose among readings of its text."""

    name: Literal["cc_vfed"] = "cc_vfed"
    threshold: Number | None = 0.0
    history: bool = True
    max_flagged: Count = 1
    contribution_mode: Literal["eval", "train"] = "eval"
    contribution_output: Literal["network", "logit", "log_softmax"] = "network"
    prediction_mode: Literal["train", "eval"] = "train"
    history_counts: Literal["batches", "rows"] = "batches"
    quiet_batch: Literal["nobody", "history"] = "nobody"
    ties: Literal["none", "first"] = "none"
    step1_updates_weights: bool = False
    step1_updates_statistics: bool = True
    start: Literal["after_pretraining", "first_epoch"] = "after_pretraining"

    @property
    def changes_pretraining(self) -> bool:
        return self.start == "first_epoch"


DefenseSettings = Annotated[NoDefense | CcVfed, Field(discriminator="name"), ByName]
