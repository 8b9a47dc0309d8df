"""The depth test, and the scanline fill that photo pixels and triangles share.

In this package's rasterisers pixel centres are whole numbers, and nearness is 1 / z.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..geometry.cameras import Size

RUN = 8_000_000  # fragments held at once


class ZBuffer:
    """The nearest primitive at each pixel of a few frames.

    A pixel is one int64, the float bits of nearness above the primitive's id, so that a single
    scatter does the depth test and gives the same answer in any order. Id 0 is a hole.
    """

    def __init__(self, frames: int, size: Size, device: torch.device) -> None:
        self.size = size
        self.keys = torch.zeros(frames, size.height, size.width, dtype=torch.int64, device=device)

    def ids(self) -> Tensor:
        return self.keys & 0xFFFFFFFF

    def boxes(self, corners: Tensor) -> tuple[Tensor, Tensor]:
        """The first and last pixel (2, ...) in the box about `corners` (2, K, ...), on screen."""
        first, last = corners.amin(1).ceil_().clamp_min_(0), corners.amax(1).floor_()
        last[0].clamp_max_(self.size.width - 1)
        last[1].clamp_max_(self.size.height - 1)
        return first, last

    def address(self, frame: Tensor, pixel: Tensor) -> Tensor:
        """The flat index of `pixel` (2, n) in `frame` (n)."""
        x, y = pixel.int()
        return (y * self.size.width + x).long().add_(frame, alpha=self.size.pixels)

    def stamp(self, origin: Tensor, shape: Tensor, keys: Tensor) -> None:
        """Draw boxes of up to 2x2 pixels: `shape` is 1 for two columns plus 2 for two rows."""
        stamps = self.keys.new_zeros(4, *self.keys.shape)
        stamps.view(-1).scatter_reduce_(
            0, origin.add(shape.long(), alpha=self.keys.numel()), keys, "amax"
        )
        single, wide, tall, both = stamps
        # Spread the wide stamps to the right, then the tall ones downwards.
        for narrow, broad in ((single, wide), (tall, both)):
            narrow.clamp_min_(broad)[..., 1:].clamp_min_(broad[..., :-1])
        self.keys.clamp_min_(single).clamp_min_(tall)[:, 1:].clamp_min_(tall[:, :-1])

    def fill(
        self, origin: Tensor, extent: Tensor, edges: Tensor, plane: Tensor, ids: Tensor
    ) -> None:
        """Draw n convex primitives.

        Each lies in a box that starts at flat index `origin` and reaches `extent` (2, n) pixels
        further. With x and y counted from there, `edges` (3, E, n) are the half-planes
        a x + b y + c >= 0 that bound it, and `plane` (5, n) is its nearness a x + b y + c followed
        by the least and greatest value that it may take.
        """
        # Solve each edge for x: on a row it bounds the span from the left (a > 0) or the right.
        across = -1 / edges[0].abs().clamp_min(1e-20)
        slope, offset = edges[1] * across, edges[2] * across
        from_left = edges[0].sign().clamp_min_(0)
        table = torch.cat([slope, offset, from_left, plane, extent[:1]])
        count = edges.shape[1]
        for owner, row in _runs(extent[1].long() + 1):
            slope, offset, from_left, plane, right = take(table, owner).split([count] * 3 + [5, 1])
            y = row.float()
            bound = torch.addcmul(offset, slope, y).clamp_(-1e6, 1e6)
            first = (bound * from_left).amax(0).ceil_().clamp_min_(0)
            last = (from_left * 2e6 - bound).amin(0).floor_().minimum(right[0])
            start = origin[owner] + row * self.size.width + first.long()
            nearness = (plane[0] * first + plane[1] * y + plane[2]).clamp_(plane[3], plane[4])
            row_ids = ids[owner]
            for span, x in _runs((last - first + 1).nan_to_num_().clamp_min_(0).long()):
                here = torch.addcmul(take(nearness, span), take(plane[0], span), x.float())
                keys = pack(here, take(row_ids, span))
                self.keys.view(-1).scatter_reduce_(0, take(start, span) + x, keys, "amax")


def pack(nearness: Tensor, ids: Tensor) -> Tensor:
    return ids.add(nearness.view(torch.int32), alpha=1 << 32)


def take(table: Tensor, index: Tensor) -> Tensor:
    """table[..., index], in the spelling that is fastest on the CPU."""
    if table.ndim == 1:
        return table.index_select(0, index)
    return table.gather(-1, index.expand(*table.shape[:-1], -1))


def _runs(lengths: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Count along every run: (which run, position in it), about RUN entries at a time."""
    ends = lengths.cumsum(0)
    total = int(ends[-1]) if len(ends) else 0
    if total > RUN and len(lengths) > 1:
        half = len(lengths) // 2
        yield from _runs(lengths[:half])
        yield from ((run + half, step) for run, step in _runs(lengths[half:]))
    elif total:
        run = torch.repeat_interleave(lengths, output_size=total)
        yield run, torch.arange(total, device=run.device) - take(ends - lengths, run)


def whole_pixel_centres(projections: Tensor) -> Tensor:
    """Move (T, 3, 4) projections from centres at +0.5 to centres at whole numbers."""
    return torch.cat([projections[:, :2] - 0.5 * projections[:, 2:], projections[:, 2:]], 1)
