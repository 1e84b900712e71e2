"""Process-wide settings that make CPU results repeatable to the last bit."""

import os

import torch


def make_repeatable() -> None:
    """Call before the first tensor operation of a process."""
    # Otherwise MKL rounds a matrix product by the alignment of its operands, and so by the lane.
    os.environ["MKL_CBWR"] = "AUTO,STRICT"
    # Several threads would split tensors at places that depend on the stack's size.
    torch.set_num_threads(1)
    # Weight decay drives unused weights towards denormal numbers, which are very slow.
    torch.set_flush_denormal(True)
