"""Stops training on purpose, and compares what comes of it."""

import pytest

from builders import carry_out
from fedsiege.vertical.trainer import Trainer

STUDY = {
    "dataset": "bcw",
    "attacks": ["random", "sign_flip"],
    "attackers": "B",
    "defenses": "cc_vfed",
    "seeds": 2,
    "training": {"epochs": 5, "milestones": [4]},
    "compute": {"checkpoint_seconds": 0},
}


def outcome(records):
    return [(record.checksum, record.curves, record.result) for record in records]


def watch_epochs(monkeypatch, fail=lambda trainer, epoch: None):
    """Lists the epochs that get trained. `fail` may raise before one."""
    trained, original = [], Trainer.train_epoch

    def train_epoch(self, epoch, watched=()):
        fail(self, epoch)
        trained.append(epoch)
        return original(self, epoch, watched)

    monkeypatch.setattr(Trainer, "train_epoch", train_epoch)
    return trained


def interrupt(plan, store, before_epoch):
    def fail(_, epoch):
        if epoch == before_epoch:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        watch_epochs(patch, fail)
        with pytest.raises(KeyboardInterrupt):
            carry_out(plan, store)
