"""PSNR and SSIM within a region."""

from collections.abc import Mapping

import torch
from torch import Tensor

BEST_PSNR = 100.0  # of identical pictures
REACH = 5  # of SSIM's window
BAND_PIXELS = 300_000  # larger temporaries cost a CPU more than the arithmetic does


def likeness(made: Tensor, true: Tensor, regions: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Both, (T), for pictures (T, 3, H, W) in 0..1 and each mask (T, H, W). NaN if it is empty."""
    maps = (made - true).square_().mean(1), _ssim(made, true)
    found: dict[str, Tensor] = {}
    for name, mask in regions.items():
        error, alike = ((each * mask).sum((1, 2)) / mask.sum((1, 2)) for each in maps)
        found |= {f"PSNR {name}": (-10 * error.log10()).clamp_max(BEST_PSNR), f"SSIM {name}": alike}
    return found


def _ssim(made: Tensor, true: Tensor) -> Tensor:
    """The map (T, H, W)."""
    from kornia.metrics import ssim

    (count, _, height, width), bands = made.shape, []
    rows = max(64, BAND_PIXELS // (count * width)) if made.device.type == "cpu" else height
    for top in range(0, height, rows):
        start = max(0, top - 2 * REACH)  # so that the last band is taller than the reflection
        a, b = (each[:, :, start : top + rows + REACH].contiguous() for each in (made, true))
        bands.append(ssim(a, b, 2 * REACH + 1).mean(1)[:, top - start :][:, :rows])
    return torch.cat(bands, 1)
