"""Reads a user's .npy and .npz files as a partition. Values, shapes and order stay as they are."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from fedsiege.data.arrays import Array
from fedsiege.errors import UserError
from fedsiege.settings.array_files import LABELS, TEST, Arrays
from fedsiege.settings.limits import MAX_ARRAY_BYTES, MAX_IMAGE_CLASSES

SPLITS = ("train", "test")


def _load(path: Path) -> dict[str, Array]:
    """By name. An array of objects would be a pickle, and is refused."""
    try:
        size = path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size > MAX_ARRAY_BYTES:
            raise UserError(
                f"{path}: has over {MAX_ARRAY_BYTES:,} bytes unpacked, the limit. Use fewer rows."
            )
        stored = np.load(path, allow_pickle=False)
        arrays = {"": stored} if isinstance(stored, np.ndarray) else dict(stored)
    except (zlib.error, zipfile.BadZipFile, EOFError, TokenError, NotImplementedError) as error:
        raise UserError(f"{path}: is damaged ({error}). Copy it or save it again.") from None
    except (OSError, ValueError, MemoryError, RuntimeError, SyntaxError):
        arrays = {}
    if not (arrays and all(isinstance(own, np.ndarray) and own.ndim for own in arrays.values())):
        raise UserError(
            f"{path}: is damaged, or no .npy or .npz file of plain arrays. Save numbers with "
            "numpy.save or numpy.savez. Arrays of objects are pickles, which are never opened."
        )
    return arrays


def _single(path: Path, arrays: Mapping[str, Array]) -> Array:
    if len(arrays) > 1:
        raise UserError(
            f'{path}: holds {", ".join(arrays)}. Save one array, or two named "train" and "test".'
        )
    return next(iter(arrays.values()))


def _split(path: Path, test: Path | None) -> dict[str, Array]:
    arrays = _load(path)
    if arrays.keys() == set(SPLITS):
        return arrays
    values = _single(path, arrays)
    if not test:
        raise UserError(
            f'{path}: has no test split. Save arrays named "train" and "test", or name a file of '
            "the test rows' numbers as dataset.test."
        )
    rows = _single(test, _load(test))
    tested = np.flatnonzero(rows) if rows.dtype == bool and rows.shape == values.shape[:1] else rows
    fits = tested.dtype.kind in "iu" and tested.ndim == 1 and len(set(tested)) == len(tested)
    if not (fits and ((tested >= 0) & (tested < len(values))).all()):
        raise UserError(
            f"{test}: does not name rows of {path}. Save distinct row numbers from 0 to "
            f"{len(values) - 1:,}, or {len(values):,} booleans."
        )
    return {"train": np.delete(values, tested, axis=0), "test": values[tested]}


def _numbers(path: Path, name: str, values: Array, dtype: type[np.floating[Any]]) -> Array:
    if values.dtype.kind not in "biuf" or not values.size:
        raise UserError(f"{path}: its {name} rows hold no real numbers. Save an array of numbers.")
    with np.errstate(over="ignore"):
        numbers = values.astype(dtype)
    if not (finite := np.isfinite(numbers).reshape(len(numbers), -1).all(axis=1)).all():
        raise UserError(
            f"{path}: {name} row {finite.argmin()} holds NaN or an infinity. Fill it in."
        )
    return numbers


def _is_one_hot(labels: Array) -> bool:
    is_binary = labels.ndim == 2 and labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all()
    return bool(is_binary and labels.shape[1] > 1 and (labels.sum(axis=1) == 1).all())


def _require_one_coding(path: Path, given: dict[str, Array], classes: list[str]) -> None:
    spellings: dict[str, str] = {}
    for name in classes:
        bare = name.strip().rstrip(".")
        if not bare:
            raise UserError(f"{path}: some labels are blank. Remove those rows from every file.")
        first = spellings.setdefault(bare.casefold() if bare[1:] else bare, name)
        if first != name:
            raise UserError(
                f"{path}: the labels {first!r} and {name!r} look like one class. Spell them alike, "
                "or save the classes as numbers if they differ."
            )
    train, test = (np.unique(given[name]) for name in ("train", "test"))
    is_comparable = train.dtype.kind in "iuf" and len(train) == len(test)
    if is_comparable and (train != test).all():  # as when one counts from 0, and the other from 1
        raise UserError(
            f"{path}: the training rows have the labels {train[0]} to {train[-1]}, and the test "
            f"rows have others, {test[0]} to {test[-1]}. Code the classes alike in both."
        )


def _labels(path: Path, given: dict[str, Array], numeric: bool) -> tuple[dict[str, Array], Any]:
    if not numeric and all(map(_is_one_hot, given.values())):
        given = {name: labels.argmax(axis=1) for name, labels in given.items()}
    if any(labels.size != len(labels) for labels in given.values()):
        raise UserError(
            f"{path}: has several values in a row, and they are not one-hot classes. Save one "
            "label for each row, such as the argmax of a row of probabilities."
        )
    given = {name: labels.ravel() for name, labels in given.items()}
    for name, labels in given.items():
        if numeric or labels.dtype.kind == "f":
            _numbers(path, name, labels, np.float64)
        if len(np.unique(labels)) < 2:
            raise UserError(f"{path}: the {name} rows need at least two different labels.")
    if numeric:
        training = given["train"].astype(float)  # a sum in 16 bits would overflow
        mean, scale = float(training.mean()), float(training.std())
        scaled = {name: (rows.astype(float) - mean) / scale for name, rows in given.items()}
        return scaled, {"classes": [], "target": {"mean": mean, "scale": scale}}
    if given["train"].dtype.kind == "S":
        given = {name: np.char.decode(labels, errors="replace") for name, labels in given.items()}
    classes = np.unique(np.concatenate(list(given.values())))
    if len(classes) > MAX_IMAGE_CLASSES or (classes.dtype.kind == "f" and (classes % 1).any()):
        raise UserError(
            f"{path}: has {len(classes):,} different labels, which look like a quantity. Set "
            f"dataset.task to regression, or use up to {MAX_IMAGE_CLASSES:,} classes."
        )
    _require_one_coding(path, given, classes.astype(str).tolist())
    codes = {name: np.searchsorted(classes, rows).astype(np.int64) for name, rows in given.items()}
    return codes, {"classes": classes.astype(str).tolist()}


def read(settings: Arrays, paths: Mapping[str, Path]) -> tuple[dict[str, Array], dict[str, Any]]:
    """The partition's arrays, and its classes or the scale of its label."""
    test = paths.get(TEST)
    labels, facts = _labels(paths[LABELS], _split(paths[LABELS], test), settings.is_regression)
    arrays = {f"{name}/labels": own for name, own in labels.items()}
    for index, party in enumerate(settings.parties):
        path, given = paths[party], _split(paths[party], test)
        if given["train"].shape[1:] != given["test"].shape[1:]:
            raise UserError(f"{path}: its train and test rows differ in shape. Make them alike.")
        for name, own in given.items():
            if len(own) != len(labels[name]):
                raise UserError(
                    f"{path}: has {len(own):,} {name} rows, and {paths[LABELS]} has "
                    f"{len(labels[name]):,}. Row n of every file must be the same entity."
                )
            values = _numbers(path, name, own if own.ndim > 1 else own[:, None], np.float32)
            limits = settings.input_range
            arrays[f"{name}/party{index}"] = values.clip(*limits) if limits else values
    return arrays, facts
