"""PSNR and SSIM within a region."""

from collections.abc import Mapping

from torch import Tensor

BEST_PSNR = 100.0  # of identical pictures


def likeness(made: Tensor, true: Tensor, regions: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Both, (T), for pictures (T, 3, H, W) in 0..1 and each mask (T, H, W). NaN if it is empty."""
    from kornia.metrics import ssim

    maps = (made - true).square().mean(1), ssim(made, true, 11).mean(1)
    found: dict[str, Tensor] = {}
    for name, mask in regions.items():
        error, alike = ((each * mask).sum((1, 2)) / mask.sum((1, 2)) for each in maps)
        found |= {f"PSNR {name}": (-10 * error.log10()).clamp_max(BEST_PSNR), f"SSIM {name}": alike}
    return found
