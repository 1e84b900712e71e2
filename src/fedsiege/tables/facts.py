"""What a stored partition of a user's tables says about them, beside its arrays."""

from pydantic import BaseModel

from fedsiege.tables.encoder import Encoder
from fedsiege.tables.notices import Giveaway, LeftOut, Notice
from fedsiege.tables.readings import Reading


class FileFacts(BaseModel):
    file: str
    rows: int
    rows_kept: int
    """Those that have a label, and that the join kept."""


class PartyFacts(FileFacts):
    encoder: Encoder
    header: list[str]
    """The names of its columns, in the file's order."""
    left_out: list[LeftOut] = []
    giveaways: list[Giveaway] = []


class RareClass(BaseModel):
    """The rarer of two classes."""

    code: int
    share: float
    """Of the training rows."""
    threshold: float | None
    """The probability from which it is predicted. With None, the likelier class is."""


class TableFacts(BaseModel):
    parties: dict[str, PartyFacts]
    label_holder: str | None
    """The role of the file with the labels, if it is known."""
    label_file: FileFacts | None = None
    label_reading: Reading
    labelled_rows: int
    class_rows: list[int] = []
    rare_class: RareClass | None = None
    rows_per_entity: float = 1.0
    """The size of a row's entity, as a mean over the rows."""
    tested_from: str | None = None
    """In a split by time, the earliest tested moment as the file spells it."""
    notices: list[Notice] = []
