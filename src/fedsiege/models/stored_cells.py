"""The settings of a stored vertical run, with the user's code that it needs."""

from collections.abc import Sequence
from pathlib import Path

from fedsiege.errors import UserError
from fedsiege.identity.digests import plugin_digest
from fedsiege.settings.vertical.cell import VerticalCell
from fedsiege.store.records import Record


def stored_cell(record: Record, code: Sequence[Path]) -> VerticalCell:
    """A store holds only the digest of a user's code, so the user names the file again."""
    try:
        files = {plugin_digest(file.read_bytes()): file for file in code}
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"--code: {error}. Give the Python file that the study named.") from None
    own = {}
    for role in ("network", "defense"):
        if (settings := record.settings[role])["name"] == "custom":
            if settings["code"] not in files:
                raise UserError(
                    f"This run has a custom {role}. Give its file, as it was in training, with "
                    "--code, or with code=[FILE] in Python."
                )
            own[role] = settings | {"file": files[settings["code"]]}
    cell = VerticalCell.model_validate(record.settings | own)
    return cell.clean().model_copy(update={"absent": cell.absent})
