"""Settings of the attacks. The attack `x` is in `vertical/party/attacks/x.py`."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from fedsiege.settings.fields import ByName, Count, Index, Labelled, Number, Positive, Share
from fedsiege.settings.vertical.plugin import Plugin

Scope = Literal["inputs", "audit", "outputs"]
"""Inside CC-VFed's threat model; aimed at `audit`; or outside that model."""


class NoAttack(Labelled):
    """Everyone is honest."""

    name: Literal["none"] = "none"


class ActiveAttack(Labelled):
    scope: ClassVar[Scope] = "inputs"

    start_epoch: Index | None = None
    """The first attacked epoch, counted from 0. By default, the first after pretraining."""

    def default_start(self, clean_epochs: int, epochs: int) -> int:
        return clean_epochs

    @property
    def answers_audits(self) -> bool:
        """Whether it treats the server's queries apart, even when its real inputs are honest."""
        return self.scope == "audit"


class RandomInputs(ActiveAttack):
    """Sends noise in place of its inputs."""

    name: Literal["random"] = "random"


class Permutation(ActiveAttack):
    """Shuffles the rows of each batch."""

    name: Literal["permutation"] = "permutation"


class SignFlip(ActiveAttack):
    """Sends -c times its inputs."""

    name: Literal["sign_flip"] = "sign_flip"
    c: Positive = 1.0


class Sleeper(ActiveAttack):
    """Is honest until the last epochs, then flips."""

    name: Literal["sleeper"] = "sleeper"
    c: Positive = 0.1
    last_epochs: Count = 3

    def default_start(self, clean_epochs: int, epochs: int) -> int:
        return max(clean_epochs, epochs - self.last_epochs)


class Drift(ActiveAttack):
    """Rotates and shrinks its features a little more each epoch."""

    name: Literal["drift"] = "drift"
    degrees: Number = 180.0
    c: Positive = 0.1
    span: Annotated[Share, Field(gt=0)] = 0.7


class PartialFlip(ActiveAttack):
    """Flips a share of the rows of each batch."""

    name: Literal["partial_flip"] = "partial_flip"
    c: Positive = 1.0
    share: Share = 0.4


class ClusterSwap(ActiveAttack):
    """Sends a real row from the other of its two clusters."""

    name: Literal["cluster_swap"] = "cluster_swap"
    share: Share = 1.0


class Bursts(ActiveAttack):
    """Flips for some epochs and rests for some, in turn."""

    name: Literal["bursts"] = "bursts"
    c: Positive = 0.1
    attack_epochs: Count = 2
    rest_epochs: Count = 2


class TwoFaced(ActiveAttack):
    """Flips in training and on the audit queries that it recognizes, and is honest in use."""

    scope = "audit"

    name: Literal["two_faced"] = "two_faced"
    c: Positive = 1.0
    recognizes: Literal["training_table", "requested_rows"] = "training_table"


class Ambush(ActiveAttack):
    """Is honest in training and in audits, and flips in use."""

    scope = "audit"

    name: Literal["ambush"] = "ambush"
    c: Positive = 1.0
    share: Share = 1.0
    disguise: bool = False


class GaussianOutput(ActiveAttack):
    """Sends the other parties' mean embedding plus noise."""

    scope = "outputs"

    name: Literal["gaussian_output"] = "gaussian_output"
    std: Positive = 1.0


class SameValue(ActiveAttack):
    """Sends one value as its whole embedding."""

    scope = "outputs"

    name: Literal["same_value"] = "same_value"
    value: Number = 1.0


class OutputFlip(ActiveAttack):
    """Sends -c times its embedding."""

    scope = "outputs"

    name: Literal["output_flip"] = "output_flip"
    c: Positive = 2.0


class CustomAttack(Plugin, ActiveAttack):
    """Your own attack on inputs, from one Python file."""

    entry = "attack"

    spots_audits: bool = False

    @property
    def answers_audits(self) -> bool:
        return self.spots_audits


AttackSettings = Annotated[
    NoAttack
    | RandomInputs
    | Permutation
    | SignFlip
    | Sleeper
    | Drift
    | PartialFlip
    | ClusterSwap
    | Bursts
    | TwoFaced
    | Ambush
    | GaussianOutput
    | SameValue
    | OutputFlip
    | CustomAttack,
    Field(discriminator="name"),
    ByName,
]
