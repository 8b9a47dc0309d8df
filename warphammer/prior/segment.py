"""Finds the photo's object with SAM: from clicks or a box, or unprompted."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ..errors import InputError
from ..geometry.cameras import Size
from ..models.sam import Proposals, Sam

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # left, top, right, bottom

MAX_POINTS = 64
GRID = torch.cartesian_prod(*[torch.linspace(0.18, 0.82, 5)] * 2)
LOOSE_BOXES = torch.tensor(
    [
        [0.03, 0.03, 0.97, 0.97],
        [0.15, 0.08, 0.85, 0.95],
        [0.30, 0.10, 0.70, 0.92],
        [0.10, 0.30, 0.90, 0.85],
        [0.30, 0.30, 0.70, 0.75],
        [0.05, 0.15, 0.55, 0.92],
        [0.45, 0.15, 0.95, 0.92],
    ]
)
RIVALS = 4
STEPS = len(GRID) + len(LOOSE_BOXES) + RIVALS + 10


def segment(
    sam: Sam,
    image: Tensor,
    points: Sequence[Point] = (),
    background: Sequence[Point] = (),
    box: Box | None = None,
    on_step: Callable[[int], None] | None = None,
) -> Tensor:
    """The object's mask (H, W) bool in a photo (H, W, 3) uint8. Prompts are in its pixels.

    With no `points` on the object and no `box`, the object is the photo's dominant one; the mask is
    empty if there is none. `on_step` hears of up to STEPS steps.
    """
    size = Size.of(image)
    scale = torch.tensor(size).float()
    clicks = torch.tensor([*points, *background]).float().reshape(-1, 2) / scale
    if len(clicks) > MAX_POINTS or not ((clicks >= 0) & (clicks <= 1)).all():
        raise InputError(
            f"Give at most {MAX_POINTS} points, all inside the {size.width}x{size.height} photo."
        )
    boxes = None if box is None else (torch.tensor([box]) / scale.repeat(2)).clamp(0, 1)
    if boxes is not None and not (boxes[0, :2] < boxes[0, 2:]).all():
        raise InputError(f"The box is empty, or outside the {size.width}x{size.height} photo.")

    features = sam.encode(image)
    if not points and boxes is None:
        logits = _dominant(sam, features, on_step)
        boxes = bounds(logits[None] > 0) if background and logits.max() > 0 else None
    if points or boxes is not None:
        labels = (torch.arange(len(clicks)) < len(points))[None]
        where, sides = (clicks[None], labels) if len(clicks) else (None, None)
        found = sam.propose(features, where, sides, boxes)
        # A prompt is ambiguous between a part and the whole; the whole is wanted.
        logits = found.logits[(_merit(found) if boxes is None else _wholeness(found)).argmax()]
    return F.interpolate(_tidy(logits)[None, None], size[::-1], mode="bilinear")[0, 0] > 0


def _dominant(sam: Sam, features: list[Tensor], on_step: Callable[[int], None] | None) -> Tensor:
    """Logits of the best of many proposals, grown to take in whatever it forms a whole with."""
    batch = 1 if features[0].device.type == "cpu" else 8

    def ask(prompts: Tensor) -> Proposals:
        """Proposals for points (n, 2) or boxes (n, 4)."""
        found = []
        for some in prompts.split(batch):
            if prompts.shape[1] == 2:
                found.append(sam.propose(features, some[:, None], torch.ones(len(some), 1)))
            else:
                found.append(sam.propose(features, boxes=some))
            if on_step:
                on_step(len(some))
        return Proposals.join(found)

    pool = Proposals.join([ask(GRID), ask(LOOSE_BOXES)])
    masks, merit = pool.logits > 0, _merit(pool)
    rank = merit * _centrality(masks)
    # A box on grass or sky returns its own contents, right out to its sides.
    boxed = slice(3 * len(GRID), None)
    rank[boxed] *= ((0.55 - _lining(masks[boxed], LOOSE_BOXES.repeat_interleave(3, 0))) * 5).clamp(
        0, 1
    )
    if rank.max() < 0.01:
        return torch.full_like(pool.logits[0], -1)
    best = _confirmed(ask, masks, rank)
    return _grown(ask, pool.logits[best], merit[best], masks[rank.topk(40).indices])


def _confirmed(ask: Callable[[Tensor], Proposals], masks: Tensor, rank: Tensor) -> int:
    """Settle a close call. Asked about its own box, SAM gives an object back, but not a patch."""
    rivals: list[int] = []
    for index in rank.argsort(descending=True).tolist():
        if len(rivals) == RIVALS or rank[index] < 0.7 * rank.max():
            break
        if not rivals or overlap(masks[rivals], masks[index]).max() < 0.5:
            rivals.append(index)
    if len(rivals) == 1:
        return rivals[0]
    again = ask(loosened(bounds(masks[rivals]), 0.04))
    same = overlap(again.logits > 0, masks[rivals].repeat_interleave(3, 0))
    worth = same * _merit(again) * _centrality(again.logits > 0) * _crisp(again)
    return rivals[int((worth.view(-1, 3).amax(1) * rank[rivals]).argmax())]


def _grown(
    ask: Callable[[Tensor], Proposals], logits: Tensor, merit: Tensor, others: Tensor
) -> Tensor:
    """SAM prefers parts. Offer it boxes that reach past the mask, and over what touches it."""
    for _ in range(2):
        mask = _tidy(logits) > 0
        found = ask(_wider_boxes(mask, others))
        found = Proposals(
            torch.stack([_attached(each, mask) for each in found.logits]), found.quality
        )
        masks = found.logits > 0
        growth = masks.sum((1, 2)) / mask.sum()
        keeps = (masks & mask).sum((1, 2)) > 0.85 * mask.sum()
        worth = _merit(found) * keeps * (growth > 1.05) * _crisp(found)
        # What adds little to the mask's box lies in it or on it, like a cup on its saucer.
        boxes = bounds(torch.cat([mask[None], masks | mask]))
        spans = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        worth *= 1 + 0.5 * ((spans[1:] < 1.35 * spans[0]) & (growth > 1.4))
        if worth.max() < 0.8 * merit:
            break
        logits = found.logits[worth.argmax()]
    return logits


def _lining(masks: Tensor, boxes: Tensor) -> Tensor:
    """The share of a strip just inside each box that its mask covers."""
    along = torch.linspace(0, 1, masks.shape[1])
    middle, half = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    x, y = ((along - middle[..., None]).abs() / half[..., None]).unbind(1)
    strip = (x[:, None].maximum(y[:, :, None]) - 0.85).abs() < 0.07
    return (masks & strip).sum((1, 2)) / strip.sum((1, 2))


def _merit(found: Proposals) -> Tensor:
    """High for a large, sure, crisp mask that stands free of the picture's edges."""
    masks = (found.logits > 0).float()
    area = masks.mean((1, 2))
    top, bottom = masks[:, :4].amax(1).mean(1), masks[:, -4:].amax(1).mean(1)
    left, right = masks[:, :, :4].amax(2).mean(1), masks[:, :, -4:].amax(2).mean(1)
    # Portraits are cut at the bottom. Sky, walls and floors also run out at the top or the sides.
    edges = (top + left + right + 0.25 * bottom) / area.sqrt().clamp_min(1e-6)
    free = torch.exp(-2.5 * (edges - 0.2).clamp_min(0) - 20 * left * right)
    return _wholeness(found) * free


def _wholeness(found: Proposals) -> Tensor:
    area = (found.logits > 0).float().mean((1, 2))
    return found.quality.clamp_min(0) * _stability(found.logits) * area.sqrt()


def _crisp(found: Proposals) -> Tensor:
    return _stability(found.logits) > 0.7


def _stability(logits: Tensor) -> Tensor:
    return (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp_min(1)


def _centrality(masks: Tensor) -> Tensor:
    along = torch.linspace(-1, 1, masks.shape[1])
    weight = torch.exp(-(along[:, None] ** 2) - along**2)
    return (masks * weight).sum((1, 2)) / masks.sum((1, 2)).clamp_min(1)


def _attached(logits: Tensor, mask: Tensor) -> Tensor:
    """`logits` without the pieces that stand apart from `mask`."""
    near = ndimage.binary_dilation(logits.numpy() > 0, iterations=2)
    joined = ndimage.binary_propagation(mask.numpy() & near, mask=near)
    return logits.where(torch.from_numpy(joined), logits.clamp_max(-2))


def _wider_boxes(mask: Tensor, others: Tensor) -> Tensor:
    """Boxes (n, 4): the mask's own, loosened, and joined with up to three neighbours' in turn."""
    halo = torch.from_numpy(ndimage.binary_dilation(mask.numpy(), iterations=3))
    adds = (others & ~mask).sum((1, 2))
    near = (others & halo).any(2).any(1) & (adds > 0.1 * mask.sum()) & (adds < 5 * mask.sum())
    boxes = bounds(mask[None])
    for joined in bounds(others[near] | mask):
        if len(boxes) < 4 and (boxes - joined).abs().amax(1).min() > 0.04:
            boxes = torch.cat([boxes, joined[None]])
    return torch.cat([loosened(boxes, 0.04), loosened(boxes[:1], 0.3)])


def overlap(a: Tensor, b: Tensor) -> Tensor:
    """The intersection over union of masks (..., h, w)."""
    return (a & b).sum((-2, -1)) / (a | b).sum((-2, -1))


def loosened(boxes: Tensor, share: float) -> Tensor:
    margin = (boxes[:, 2:] - boxes[:, :2]) * share
    return (boxes + torch.cat([-margin, margin], 1)).clamp(0, 1)


def bounds(masks: Tensor) -> Tensor:
    """The boxes (n, 4) of non-empty masks, in fractions of the picture."""
    lines = torch.stack([masks.any(1), masks.any(2)], 1).float()
    return (
        torch.cat([lines.argmax(2), masks.shape[1] - lines.flip(2).argmax(2)], 1) / masks.shape[1]
    )


def _tidy(logits: Tensor) -> Tensor:
    """Drop crumbs and close pinholes."""
    for sign, share in ((1, 0.05), (-1, 0.002)):
        labels, _ = ndimage.label(sign * logits.numpy() > 0, np.ones((3, 3)))
        sizes = np.bincount(labels.ravel())
        small = (sizes < share * int((logits > 0).sum())) & (sizes < sizes[1:].max(initial=0))
        small[0] = False
        logits = logits.where(torch.from_numpy(~small[labels]), -sign * logits.abs().clamp_min(2))
    return logits
