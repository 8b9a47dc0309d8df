"""How latents become tokens: patches, positions, and which of them are kept."""

from dataclasses import dataclass

import torch
from torch import Tensor

Kernel = tuple[int, int, int]

PATCHES: dict[str, Kernel] = {
    "patch_embedding": (1, 2, 2),
    "patch_short": (1, 2, 2),
    "patch_mid": (2, 4, 4),
    "patch_long": (4, 8, 8),
}
ROPE_WIDTHS = (44, 42, 42)  # time, row, column
HEAD = sum(ROPE_WIDTHS)


@dataclass(frozen=True, eq=False)
class Group:
    """`latents` (C, T, H, W) for one `patch` layer, at RoPE `times`. `keep` picks its tokens."""

    patch: str
    latents: Tensor
    times: list[int]
    keep: Tensor | None = None

    def patches(self) -> Tensor:
        return self._kept(cells(self.latents, PATCHES[self.patch]).flatten(3))

    def turns(self) -> Tensor:
        """The cosine and sine (N, HEAD / 2, 2) of each token's angles.

        A coarse token has the mean of those under it, which is not a unit rotation.
        """
        device, (height, width) = self.latents.device, self.latents.shape[2:]
        axes = torch.tensor(self.times), torch.arange(height // 2), torch.arange(width // 2)
        places = torch.meshgrid(*(axis.to(device) for axis in axes), indexing="ij")
        angles = torch.cat(
            [
                place / 10000 ** (torch.arange(0, size, 2, device=device) / size).view(-1, 1, 1, 1)
                for place, size in zip(places, ROPE_WIDTHS, strict=True)
            ]
        )
        time, row, column = PATCHES[self.patch]
        turns = torch.stack([angles.cos(), angles.sin()], 1).flatten(0, 1)
        pooled = cells(turns, (time, row // 2, column // 2)).mean(4)
        return self._kept(pooled).unflatten(1, (-1, 2))

    def _kept(self, grid: Tensor) -> Tensor:
        rows = grid.flatten(0, 2)
        if self.keep is None:
            return rows.contiguous()
        return rows[self.keep.flatten().nonzero()[:, 0].to(rows.device)]


def cells(x: Tensor, kernel: Kernel) -> Tensor:
    """(C, T, H, W) as (t, h, w, C, values in a cell). Far edges repeat to fill the last cells."""
    for axis, side in enumerate(kernel, 1):
        if short := -x.shape[axis] % side:
            x = torch.cat([x, *[x.narrow(axis, -1, 1)] * short], axis)
    for axis in (3, 2, 1):
        x = x.unflatten(axis, (-1, kernel[axis - 1]))
    return x.permute(1, 3, 5, 0, 2, 4, 6).flatten(4)


def kept(visible: Tensor, patch: str, threshold: float) -> Tensor:
    """(t, h, w) bool: the tokens whose mean of `visible` (T, H, W) reaches the threshold."""
    return cells(visible[None], PATCHES[patch]).mean((3, 4)) >= threshold
