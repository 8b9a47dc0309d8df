"""Elementwise work between matrix products: `plain` in torch, and `fused`, its Triton twin."""

import functools
import logging
from importlib.util import find_spec
from types import ModuleType

import torch

from . import plain


@functools.cache
def fastest(device: torch.device) -> ModuleType:
    """`fused` where Triton works on this device, and else `plain`."""
    if device.type != "cuda" or find_spec("triton") is None:
        return plain
    try:
        from . import fused

        fused.check(device)
    except Exception as error:  # installed, but with no C compiler or for another card
        logging.warning("WarpHammer: Triton does not work here, so torch is used. (%s)", error)
        return plain
    return fused
