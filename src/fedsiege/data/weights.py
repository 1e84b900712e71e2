"""MobileNetV2's ImageNet weights. Training never falls back to random ones."""

import hashlib
import socket
from http.client import HTTPException
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torchvision.models import MobileNet_V2_Weights, mobilenet_v2

from fedsiege.data.arrays import Array
from fedsiege.errors import UserError

URL: str = MobileNet_V2_Weights.IMAGENET1K_V1.url
"""As with all of torchvision's weights, the name ends in the start of the file's SHA-256."""


def _checksum() -> str:
    return Path(URL).stem.rpartition("-")[2]


def download(folder: Path) -> Path:
    file = folder / Path(URL).name
    folder.mkdir(parents=True, exist_ok=True)
    socket.setdefaulttimeout(60)
    try:
        torch.hub.download_url_to_file(URL, str(file), _checksum(), progress=False)
    except (OSError, HTTPException, RuntimeError) as error:
        raise UserError(
            f"Could not download MobileNetV2's weights from {URL} ({error}).\n"
            "Supply that file as network: {name: mobilenet_v2, path: PATH}, or train from random "
            "weights with network: {name: mobilenet_v2, pretrained: false}."
        ) from None
    return file


def read(file: Path) -> tuple[dict[str, Array], bool]:
    """The backbone's weights, and whether they are torchvision's own."""
    try:
        official = hashlib.sha256(file.read_bytes()).hexdigest().startswith(_checksum())
        # A .pth file is a pickle, so only the one with the published checksum is opened.
        state = torch.load(file, weights_only=True) if official else load_file(file)
    except (OSError, SafetensorError):
        raise UserError(
            f"{file}: neither torchvision's {Path(URL).name} nor a safetensors file. Give one."
        ) from None
    backbone = {}
    for name, value in mobilenet_v2().features.state_dict(prefix="features.").items():
        if value.is_floating_point():
            if name not in state or state[name].shape != value.shape:
                raise UserError(
                    f"{file}: has no tensor {name} of shape {tuple(value.shape)}. "
                    "Give weights with the names of torchvision's MobileNetV2."
                )
            backbone[name] = state[name].float().numpy()
    return backbone, official
