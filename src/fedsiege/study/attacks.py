"""Settings of the attacks. The attack `x` is implemented in `vertical/attacks/x.py`."""

from typing import Annotated, Literal

from pydantic import Field

from fedsiege.study.fields import ByName, Index, Labelled, Positive


class NoAttack(Labelled):
    name: Literal["none"] = "none"


class ActiveAttack(Labelled):
    start_epoch: Index | None = None
    """The first attacked epoch, counted from 0. By default, the first after pretraining."""


class RandomInputs(ActiveAttack):
    name: Literal["random"] = "random"


class Permutation(ActiveAttack):
    name: Literal["permutation"] = "permutation"


class SignFlip(ActiveAttack):
    name: Literal["sign_flip"] = "sign_flip"
    c: Positive = 1.0


AttackSettings = Annotated[
    NoAttack | RandomInputs | Permutation | SignFlip, Field(discriminator="name"), ByName
]
