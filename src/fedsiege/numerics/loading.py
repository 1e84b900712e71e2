"""Checks stored tensors against the model that is about to take them."""

from collections.abc import Collection, Mapping, Sequence

from torch import Tensor

from fedsiege.errors import UserError


class TensorMismatch(UserError):
    """Stored tensors are not those of the model. Whoever read them adds the file and the cure."""

    def __init__(self, reason: str, run: int = 0) -> None:
        super().__init__(reason)
        self.run = run


def require_tensors(
    stored: Mapping[str, Tensor],
    shapes: Mapping[str, Sequence[int]],
    spare: Collection[str] = (),
    run: int = 0,
) -> None:
    """`stored` must have these names and shapes, and beyond them only `spare` ones."""
    if missing := [name for name in shapes if name not in stored]:
        raise TensorMismatch(f"it lacks {_some(missing)}", run)
    if unknown := [name for name in stored if name not in shapes and name not in spare]:
        raise TensorMismatch(f"it has {_some(unknown)}, which the model lacks", run)
    for name, shape in shapes.items():
        if stored[name].shape != tuple(shape):
            raise TensorMismatch(
                f"its {name} has the shape {list(stored[name].shape)}, not {list(shape)}", run
            )


def _some(names: Sequence[str]) -> str:
    return f"the tensor {names[0]}" + (f" and {len(names) - 1} more" if names[1:] else "")
