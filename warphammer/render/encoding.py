"""How the object's added geometry is shown to a video model (WarpHammer, section A.1)."""

from dataclasses import dataclass
from typing import Literal, get_args

import torch
from torch import Tensor

from ..errors import InputError

Style = Literal["depth", "grey", "colour"]
Layout = Literal["fused", "paper", "split"]
DepthRange = Literal["frame", "clip"]

EPSILON = 1e-8


@dataclass(frozen=True)
class Encoding:
    """The style of the `prior` and of the `aux` points, and which buffer each goes to.

    `depth` is eqs. 7-9: normalised depth as the picture, luminance as the mask. `grey` has
    luminance as both. `colour` leaves the picture as it is, with mask 1.

    `fused` puts everything in the first buffer. `paper` moves the auxiliary points to the second,
    and `split` the prior too.

    As a `control` signal, `depth` and `grey` have mask 0, and depth is white when near and stays
    clear of the grey of holes.
    """

    prior: Style = "colour"
    aux: Style = "colour"
    layout: Layout = "fused"
    mask_floor: float = 0.0
    depth_range: DepthRange = "frame"
    control: bool = False

    def __post_init__(self) -> None:
        choices = (
            (self.prior, Style),
            (self.aux, Style),
            (self.layout, Layout),
            (self.depth_range, DepthRange),
        )
        for value, kind in choices:
            if value not in get_args(kind):
                raise InputError(f"'{value}' is not one of {', '.join(get_args(kind))}.")
        if not 0 <= self.mask_floor <= 1:
            raise InputError(f"The mask floor is {self.mask_floor}. It must be between 0 and 1.")


def luminance(colour: Tensor) -> Tensor:
    """Eq. 9 for (..., 3) colours in 0..1. One channel is luminance already."""
    if colour.shape[-1] == 1:
        return colour[..., 0]
    return (0.299 * colour[..., 0] + 0.587 * colour[..., 1] + 0.114 * colour[..., 2]).clamp(0, 1)


def footprint_range(depth: Tensor, footprint: Tensor) -> tuple[Tensor, Tensor]:
    """The least and greatest depth (T, 1, 1) on each frame's footprint."""
    near = depth.where(footprint, torch.inf).amin((1, 2), keepdim=True)
    return near, depth.where(footprint, -torch.inf).amax((1, 2), keepdim=True)


def neutralise(
    colour: Tensor, depth: Tensor, span: tuple[Tensor, Tensor], style: Style, encoding: Encoding
) -> tuple[Tensor, Tensor]:
    """The picture g (T, H, W, 1 or 3) and the mask h (T, H, W) of eq. 6, on the footprint."""
    if style == "colour":
        return colour, torch.ones_like(depth)
    light = luminance(colour)
    near, far = span
    picture = light if style == "grey" else ((depth - near) / (far - near + EPSILON)).clamp(0, 1)
    if encoding.control:
        picture = 1 - 0.4 * picture if style == "depth" else picture
        return picture[..., None], torch.zeros_like(light)
    return picture[..., None], encoding.mask_floor + (1 - encoding.mask_floor) * light
