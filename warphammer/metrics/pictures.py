"""PSNR and SSIM within a region."""

from collections.abc import Mapping

import torch
from torch import Tensor

BEST_PSNR = 100.0  # of identical pictures


def likeness(made: Tensor, true: Tensor, regions: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Both, (T), for pictures (T, 3, H, W) in 0..1 and each mask (T, H, W). NaN if it is empty."""
    from kornia.metrics import ssim

    # A channel at a time, since large temporaries cost a CPU more than the arithmetic does.
    channels = [ssim(a, b, 11) for a, b in zip(made.split(1, 1), true.split(1, 1), strict=True)]
    maps = (made - true).square_().mean(1), torch.cat(channels, 1).mean(1)
    found: dict[str, Tensor] = {}
    for name, mask in regions.items():
        error, alike = ((each * mask).sum((1, 2)) / mask.sum((1, 2)) for each in maps)
        found |= {f"PSNR {name}": (-10 * error.log10()).clamp_max(BEST_PSNR), f"SSIM {name}": alike}
    return found
