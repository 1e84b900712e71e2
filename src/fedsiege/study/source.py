"""What every data set's settings have in common."""

from typing import ClassVar

from fedsiege.study.fields import Named


class DataSource(Named):
    columns: ClassVar[int | None] = None
    """How many feature or pixel columns there are to share out, where known without the data."""
    pixels: ClassVar[int] = 32 * 32
    """Pixels per image and training rows, for the cost estimate only."""
    rows: ClassVar[int] = 50_000
    classes: ClassVar[int | None] = None

    def require_path(self) -> None:
        """Fails if there is no telling which data is meant."""
