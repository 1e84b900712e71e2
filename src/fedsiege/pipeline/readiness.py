"""What both orchestrators do before training and after it."""

import sys
from contextlib import suppress
from pathlib import Path

from fedsiege.errors import UserError
from fedsiege.identity.content import content_digest
from fedsiege.plan.planner import Plan
from fedsiege.store.store import Store
from fedsiege.store.upgrade.keys import adopt_former


def prepare_store(plan: Plan, store: Store) -> None:
    """Afterwards the store has a file under a node's key exactly if that node is done."""
    store.discard_truncated(plan.nodes)
    adopt_former(plan, store)
    store.freeze(plan.outline)


def changed_inputs(plan: Plan) -> list[Path]:
    changed = []
    for path, planned in plan.inputs.items():
        now = None
        with suppress(UserError):  # it is gone
            now = content_digest(path)
        if now != planned:
            changed.append(path)
    return changed


def warn_of_changed_inputs(plan: Plan) -> None:
    for path in changed_inputs(plan):
        print(
            f"Warning: {path} changed while the study ran. The results are for the file as it "
            "was at the start. Run the same command again for those of the new one.",
            file=sys.stderr,
            flush=True,
        )
