"""Features (N, C) on a sparse set of voxels."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import frequencies

GATHERED = 2**27  # values that a convolution gathers at once


def offsets(*steps: int) -> Tensor:
    """Every triple of these steps, Z fastest."""
    return torch.cartesian_prod(*[torch.tensor(steps)] * 3)


@dataclass(frozen=True, eq=False)
class Voxels:
    """`places` (N, 3) int64 in a cube of that `side`."""

    places: Tensor
    side: int

    def __len__(self) -> int:
        return len(self.places)

    def find(self, places: Tensor) -> Tensor:
        """The index of the voxel at each place, or N for none. Places may be one step outside."""
        return self._numbers[self._address(places + 1)]

    def _address(self, places: Tensor) -> Tensor:
        x, y, z = places.unbind(-1)
        return (x * (self.side + 2) + y) * (self.side + 2) + z

    @cached_property
    def _numbers(self) -> Tensor:
        numbers = self.places.new_full(((self.side + 2) ** 3,), len(self), dtype=torch.int32)
        numbers[self._address(self.places + 1)] = torch.arange(len(self)).to(numbers)
        return numbers

    @cached_property
    def neighbours(self) -> Tensor:
        """(N, 27), as from `find`."""
        steps = self._address(offsets(0, 1, 2)).to(self._numbers)
        return self._numbers[self._address(self.places).int()[:, None] + steps]

    def parents(self) -> tuple["Voxels", Tensor]:
        """The voxels at half the resolution, and the index of each one's parent."""
        places, index = (self.places // 2).unique(dim=0, return_inverse=True)
        return Voxels(places, self.side // 2), index

    def children(self) -> "Voxels":
        """Eight for each voxel, in turn."""
        places = 2 * self.places[:, None] + offsets(0, 1).to(self.places)
        return Voxels(places.flatten(0, 1), 2 * self.side)

    def code(self, width: int) -> Tensor:
        """The position code (N, width)."""
        angles = self.places[..., None] * frequencies(width // 6, self.places.device)
        return F.pad(torch.cat([angles.sin(), angles.cos()], 2).flatten(1), (0, width % 6))


def pool(x: Tensor, parent: Tensor, parents: int) -> Tensor:
    """The children's sum over one more than their number: the model was trained with that."""
    counts = torch.bincount(parent, minlength=parents)[:, None]
    return x.new_zeros(parents, x.shape[1]).index_add_(0, parent, x) / (counts + 1)


class Conv(nn.Module):
    """A submanifold convolution, with spconv's weights."""

    def __init__(self, inputs: int, outputs: int, side: int = 3) -> None:
        super().__init__()
        self.conv = nn.Linear(1, outputs)  # a Linear, to be stored in the same type as the others
        self.conv.weight = nn.Parameter(torch.empty(outputs, side, side, side, inputs))

    def forward(self, x: Tensor, neighbours: Tensor | None = None) -> Tensor:
        """`neighbours` (M, 27) index `x`, with its length for none. A 1x1x1 one takes none."""
        weight, bias = self.conv.weight, self.conv.bias
        if neighbours is None:  # spconv reads this weight's memory as (in, out)
            return F.linear(x, weight.reshape(-1, len(weight)).T, bias)
        x = F.pad(x.to(weight.dtype), (0, 0, 0, 1))
        runs = neighbours.split(max(1, GATHERED // weight[0].numel()))
        gathered = (F.embedding(run, x).flatten(1) for run in runs)
        return torch.cat([F.linear(each, weight.flatten(1), bias) for each in gathered])


class GroupNorm(nn.GroupNorm):
    """With SiLU after it."""

    def __init__(self, width: int) -> None:
        super().__init__(32, width)

    def forward(self, x: Tensor) -> Tensor:
        spread, mean = (each.view(32, -1) for each in torch.var_mean(x.float(), 0, correction=0))
        spread = spread.mean(1, keepdim=True) + mean.var(1, correction=0, keepdim=True)
        gain = self.weight.view(32, -1) * (spread + self.eps).rsqrt()
        shift = self.bias.view(32, -1) - mean.mean(1, keepdim=True) * gain
        return F.silu(torch.addcmul(shift.flatten(), x, gain.flatten()), inplace=True).to(x.dtype)
