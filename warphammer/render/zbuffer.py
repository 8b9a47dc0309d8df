"""The depth test, and the scanline fill that photo pixels and triangles share.

In this package's rasterisers pixel centres are whole numbers, and nearness is 1 / z.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..geometry.cameras import Size
from ..tensors import take

RUN = 12_000_000  # fragments held at once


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

    def boxes(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """Turn box corners (2, ...), in place, into the first and last screen pixel inside."""
        first, last = low.ceil_().clamp_min_(0), high.floor_()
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
        bounds = edges[1:] / edges[0].abs().clamp_min_(1e-20).neg_()
        from_left = edges[0].sign().clamp_min_(0)
        for owner, row in _runs(extent[1].long() + 1):
            (slope, offset), left = take(bounds, owner), take(from_left, owner)
            a, b, c, least, greatest = take(plane, owner)
            y = row.float()
            bound = offset.addcmul_(slope, y).clamp_(-1e6, 1e6)
            first = (bound * left).amax(0).ceil_().clamp_min_(0)
            last = (
                bound.sub_(left, alpha=2e6).amax(0).neg_().floor_().minimum(take(extent[0], owner))
            )
            start = take(origin, owner).add_(row, alpha=self.size.width).add_(first.long())
            nearness = c.addcmul_(a, first).addcmul_(b, y).clamp_(least, greatest)
            row_ids = take(ids, owner)
            for span, x in _runs((last - first + 1).nan_to_num_().clamp_min_(0).long()):
                here = torch.addcmul(take(nearness, span), take(a, span), x.float())
                keys = pack(here, take(row_ids, span))
                self.keys.view(-1).scatter_reduce_(0, take(start, span) + x, keys, "amax")


def pack(nearness: Tensor, ids: Tensor) -> Tensor:
    return ids.add(nearness.view(torch.int32), alpha=1 << 32)


def _runs(lengths: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Count along every run: (which run, position in it), about RUN entries at a time."""
    ends = lengths.cumsum(0)
    total = int(ends[-1]) if len(ends) else 0
    if total > RUN and len(lengths) > 1:
        half = len(lengths) // 2
        yield from _runs(lengths[:half])
        yield from ((run + half, step) for run, step in _runs(lengths[half:]))
    elif total:
        entries = torch.arange(total, device=ends.device)
        if ends.is_cuda:  # its repeat_interleave spends a whole warp on each short run
            run = torch.searchsorted(ends, entries, right=True)
        else:
            run = torch.repeat_interleave(lengths, output_size=total)
        yield run, entries.sub_(take(ends - lengths, run))


def whole_pixel_centres(projections: Tensor) -> Tensor:
    """Move (T, 3, 4) projections from centres at +0.5 to centres at whole numbers."""
    return torch.cat([projections[:, :2] - 0.5 * projections[:, 2:], projections[:, 2:]], 1)
