"""The settings of a stored vertical run, with the user's code that it needs."""

from collections.abc import Sequence
from pathlib import Path

from fedsiege.errors import UserError
from fedsiege.identity.neighbors import code_with_neighbors
from fedsiege.settings.vertical.cell import VerticalCell, plugin_settings
from fedsiege.store.records import Record
from fedsiege.store.upgrade.keys import former_plugin_digest


def stored_cell(record: Record, code: Sequence[Path]) -> VerticalCell:
    """A store holds only the digest of a user's code, so the user names the file again."""
    try:
        files = {former_plugin_digest(file): file for file in code}
        files |= {code_with_neighbors(file): file for file in code}
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"--code: {error}. Give the Python file that the study named.") from None
    own = {}
    for role, settings in plugin_settings(record.settings).items():
        if role == "attack":
            continue
        if settings["code"] not in files:
            raise UserError(
                f"This run has a custom {role.partition('s.')[0]}. Give its file, as it was in "
                "training, with --code, or with code=[FILE] in Python."
            )
        own[role] = files[settings["code"]]
    cell = VerticalCell.with_files(record.settings, own)
    return cell.clean().model_copy(update={"absent": cell.absent})
