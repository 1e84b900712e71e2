"""Image data: the official CIFAR-10, or any folder or archive of images sorted by class."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from fedsiege.data.arrays import Array, Samples, Source
from fedsiege.data.images import cifar
from fedsiege.errors import UserError
from fedsiege.identity.content import data_files
from fedsiege.settings.limits import (
    MAX_IMAGE_CLASSES,
    MAX_IMAGE_FILE_BYTES,
    MAX_IMAGE_SIDE,
    MAX_PIXEL_BYTES,
)

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
NOTES = {".csv", ".db", ".ini", ".json", ".md", ".txt", ".xml"}
"""Any other file in a class's folder must be an image, so that none is skipped in silence."""
SPLITS = ("train", "test")

LAYOUT = (
    "Give the official CIFAR-10 (Python version) as an archive or folder, or a folder, tar or zip "
    "with images in train/<class>/ and test/<class>/."
)


def read(path: Path) -> Source:
    """Decode everything once. Archives are read in memory, never unpacked."""
    batches: dict[str, bytes] = {}
    pictures = _Pictures(path)
    try:
        for name, content in _members(path):
            if name.name in cifar.BATCHES:
                batches[name.name] = content
            else:
                pictures.add(name, content)
    except (
        OSError,
        EOFError,
        tarfile.TarError,
        zipfile.BadZipFile,
        lzma.LZMAError,
        zlib.error,
        KeyError,
    ):
        raise UserError(
            f"{path}: not an archive, or a damaged or incomplete one. Copy it again. {LAYOUT}"
        ) from None
    return cifar.from_batches(path, batches) if batches else pictures.source()


def _members(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    def wanted(name: str, size: int) -> bool:
        place = PurePosixPath(name)
        if any(part.startswith((".", "__MACOSX")) for part in place.parts):
            return False
        in_split = any(part.lower() in SPLITS for part in place.parts[:-1])
        in_class = len(place.parts) > 2 and place.parts[-3].lower() in SPLITS
        suffix = place.suffix.lower()
        is_image = suffix not in NOTES if in_class else in_split and suffix in SUFFIXES
        if not (is_image or place.name in cifar.BATCHES):
            return False
        if size > MAX_IMAGE_FILE_BYTES:
            raise UserError(f"{path}: {name} is over the limit of 64 MB a file. Shrink it.")
        return True

    if path.is_dir():
        for name in data_files(path):
            if wanted(name, (path / name).stat().st_size):
                yield PurePosixPath(name), (path / name).read_bytes()
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for item in archive.infolist():
                if not item.is_dir() and wanted(item.filename, item.file_size):
                    yield PurePosixPath(item.filename), archive.read(item)
    else:
        with tarfile.open(path) as tar:
            for member in tar:
                if (file := tar.extractfile(member)) and wanted(member.name, member.size):
                    yield PurePosixPath(member.name), file.read()
            # tarfile stops in silence at a missing or spoiled header. A whole tar ends in zeros.
            rest = tar.fileobj.read(-1) if tar.fileobj else b""
            if not rest or rest.strip(b"\0"):
                raise EOFError


def _on_white(image: Image.Image) -> Image.Image:
    """As RGB. What lies under a transparent pixel is arbitrary, and mostly black.

    A drawing in white alone would vanish on white, so it is drawn in black.
    """
    if not image.has_transparency_data:
        return image.convert("RGB")
    white, image = Image.new("RGBA", image.size, "white"), image.convert("RGBA")
    laid = Image.alpha_composite(white, image)
    if laid.tobytes() == white.tobytes() and image.getchannel("A").getextrema()[0] != 255:
        laid.paste("black", mask=image)
    return laid.convert("RGB")


class _Pictures:
    """Collects images, then orders them by class and name, so a tar equals its folder."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pixels: dict[tuple[str, str, str], Array] = {}
        self._formats: Counter[str] = Counter()
        self._first: tuple[PurePosixPath, tuple[int, int]] | None = None

    def add(self, name: PurePosixPath, content: bytes) -> None:
        if len(name.parts) < 3 or name.parts[-3].lower() not in SPLITS:
            raise UserError(f"{self._path}: {name} is not directly in a class's folder. {LAYOUT}")
        if self._first and name.parts[:-3] != self._first[0].parts[:-3]:
            raise UserError(
                f"{self._path}: holds two image sets, {self._first[0]} and {name}. "
                "Point the path at one of them."
            )
        pixels = self._decode(name, content)
        self._pixels[name.parts[-3].lower(), name.parts[-2], name.name] = pixels
        if len(self._pixels) * pixels.nbytes > MAX_PIXEL_BYTES:
            raise UserError(f"{self._path}: over the limit of 4 GB of pixels. Use fewer images.")

    def _decode(self, name: PurePosixPath, content: bytes) -> Array:
        place = f"{self._path}: {name}"
        try:
            image = Image.open(io.BytesIO(content), formats=FORMATS)
            self._first = self._first or (name, image.size)
            first, size = self._first
            if max(image.size) > MAX_IMAGE_SIDE:
                raise UserError(
                    f"{place} is over {MAX_IMAGE_SIDE} pixels on a side. Resize the images."
                )
            if image.size != size:
                raise UserError(
                    f"{place} is {image.width} x {image.height} pixels, but {first} is "
                    f"{size[0]} x {size[1]}. Resize all images to one size."
                )
            if image.mode.startswith(("I", "F")):
                raise UserError(f"{place} has more than 8 bits a channel. Save it with 8.")
            self._formats[image.format or "image"] += 1
            return np.asarray(_on_white(image)).transpose(2, 0, 1)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            raise UserError(
                f"{place} is not a readable image ({', '.join(FORMATS)}). Replace or remove it."
            ) from None

    def source(self) -> Source:
        names = {split: sorted(k for k in self._pixels if k[0] == split) for split in SPLITS}
        for split in SPLITS:
            if not names[split]:
                raise UserError(f"{self._path}: no images in {split}/<class>/. {LAYOUT}")
        classes = sorted({label for _, label, _ in names["train"]})
        if not 2 <= len(classes) <= MAX_IMAGE_CLASSES:
            raise UserError(
                f"{self._path}: train/ has {len(classes)} folders of images. "
                f"Give 2 to {MAX_IMAGE_CLASSES}, one for each class."
            )
        index = {label: position for position, label in enumerate(classes)}
        if unknown := sorted({label for _, label, _ in names["test"]} - index.keys()):
            raise UserError(
                f"{self._path}: test/{unknown[0]}/ has no match in train/. "
                "Spell each class's folder alike in both."
            )
        train, test = (
            Samples(
                np.stack([self._pixels[key] for key in names[split]]),
                np.array([index[label] for _, label, _ in names[split]], dtype=np.int64),
            )
            for split in SPLITS
        )
        return Source(train, test, classes, f"{' and '.join(sorted(self._formats))} images")
