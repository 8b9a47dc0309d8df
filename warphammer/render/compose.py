"""The one place where a warp's layers become pixels."""

from typing import Literal

import torch
from torch import Tensor

from ..geometry.cache import Cache
from ..geometry.cameras import CameraPath
from ..geometry.subject import bounding_sphere
from ..limits import check_memory
from ..tensors import allocate
from .courier import Courier
from .encoding import Encoding, footprint_range, luminance, neutralise
from .layer import Layer
from .triangles import RasteriserName
from .warp import Progress, Warp, batches, layer_bytes, render_warp

Colour = tuple[float, float, float]
Buffer = Literal["first", "second"]
BLACK: Colour = (0.0, 0.0, 0.0)
FLOAT_BYTES = 16  # a pixel of picture and mask


def flatten(warp: Warp, frames: slice = slice(None)) -> Layer:
    """The nearest surface at each pixel, in its own colour, with the object marked."""
    photo = warp.photo[frames]
    if warp.prior is None and warp.aux is None:
        return photo
    assert photo.object is not None
    colour, depth, marks = photo.colour.clone(), photo.depth.clone(), photo.object.clone()
    start = frames.indices(len(warp))[0]
    for run in batches(len(depth), warp.path.size.pixels, warp.device):
        source = slice(start + run.start, start + run.stop)
        added = _added(warp, source, with_aux=True)
        assert added is not None
        on_top = _on_top(warp, source, added)
        _paste(colour[run][added.window], added.colour, on_top[..., None])
        _paste(depth[run][added.window], added.depth, on_top)
        marks[run][added.window] |= on_top
    return Layer(colour, depth, marks)


def compose(
    warp: Warp,
    default: Encoding | None = None,
    *,
    buffer: Buffer = "first",
    holes: Colour = BLACK,
    invert_mask: bool = False,
    on_frames: Progress | None = None,
) -> tuple[Tensor, Tensor]:
    """A backbone's picture (T, H, W, 3) and mask (T, H, W), float32 in 0..1; mask 1 is covered.

    The warp's own encoding wins over the backbone's `default`. The second buffer is eq. 6: the
    scene with mask 0, under whatever the layout keeps out of the first.
    """
    image, mask = _pictures(warp.path, warp.device)
    encoding = warp.encoding or default or Encoding()
    for frames in batches(len(warp), warp.path.size.pixels, warp.device):
        _compose_into(image[frames], mask[frames], warp, frames, encoding, buffer, holes)
        if invert_mask:
            mask[frames].neg_().add_(1)
        if on_frames:
            on_frames(len(mask[frames]))
    return image, mask


def render_and_compose(
    cache: Cache,
    path: CameraPath,
    device: torch.device | None = None,
    rasteriser: RasteriserName = "built-in",
    on_frames: Progress | None = None,
) -> tuple[Warp, Tensor, Tensor]:
    """`render_warp` and a plain `compose` in one pass, so that both happen on `device`."""
    home = cache.photo.depth.device
    check_memory(len(path), path.size, layer_bytes(cache) + FLOAT_BYTES, home)
    image, mask = _pictures(path, home)

    def on_part(frames: slice, part: Warp) -> None:
        local = part.device == home
        pictures = (image[frames], mask[frames]) if local else _pictures(part.path, part.device)
        _compose_into(*pictures, part, slice(None), Encoding(), "first", BLACK)
        if not local:
            courier.send(image[frames], pictures[0])
            courier.send(mask[frames], pictures[1])
        if on_frames:
            on_frames(len(part))

    with Courier() as courier:
        warp = render_warp(cache, path, device=device, rasteriser=rasteriser, on_part=on_part)
    return warp, image, mask


def _pictures(path: CameraPath, device: torch.device) -> tuple[Tensor, Tensor]:
    check_memory(len(path), path.size, FLOAT_BYTES, device)
    shape = (len(path), path.size.height, path.size.width)
    return allocate((*shape, 3), torch.float32, device), allocate(shape, torch.float32, device)


def _compose_into(
    picture: Tensor,
    weight: Tensor,
    warp: Warp,
    frames: slice,
    encoding: Encoding,
    buffer: Buffer,
    holes: Colour,
) -> None:
    photo, second, fused = warp.photo[frames], buffer == "second", encoding.layout == "fused"
    picture.copy_(photo.colour).div_(255)
    if holes != BLACK:
        _paste(picture, picture.new_tensor(holes), photo.depth[..., None] == 0)
    if second:
        weight.zero_()
    else:
        torch.sign(photo.depth, out=weight)

    added = None if second and fused else _added(warp, frames, with_aux=second or fused)
    if added is None:
        return
    if not second and encoding.layout == "split":
        colour, trust = picture.new_tensor(holes), weight.new_zeros(())
    else:
        footprint = added.depth > 0
        if second and encoding.layout == "paper":
            footprint &= False if added.object is None else added.object
        colour, trust = _encode(warp, frames, added, footprint, encoding)
    where = footprint if second else _on_top(warp, frames, added)
    _paste(picture[added.window], colour, where[..., None])
    _paste(weight[added.window], trust, where)


def _added(warp: Warp, frames: slice, with_aux: bool) -> Layer | None:
    """The prior and the auxiliary points as one layer, whose `object` marks the auxiliary ones.

    They are evidence and the prior is a guess, so they win where the two nearly meet. Having only
    luminance, they take the prior's hue.
    """
    prior = None if warp.prior is None else warp.prior[frames]
    if warp.aux is None or not with_aux:
        return prior
    aux = warp.aux[frames]
    colour, depth, marks = aux.colour.repeat(1, 1, 1, 3), aux.depth.clone(), aux.depth > 0
    if prior is not None:
        behind = depth[prior.window] > prior.depth + warp.tolerance
        wins = (prior.depth > 0) & (behind | ~marks[prior.window])
        tinted = _tinted(aux.colour[prior.window], prior.colour)
        colour[prior.window] = prior.colour.where(wins[..., None], tinted)
        _paste(depth[prior.window], prior.depth, wins)
        marks[prior.window] &= ~wins
    return Layer(colour, depth, marks)


def _tinted(light: Tensor, colour: Tensor) -> Tensor:
    """`colour` made as light as `light` (..., 1), in bytes, by mixing in black or white."""
    own = 255 * luminance(colour / 255)[..., None]
    share = (light / own.clamp_min(1)).minimum((255 - light) / (255 - own).clamp_min(1))
    return (light + (colour - own) * share).round_().clamp_(0, 255).byte()


def _on_top(warp: Warp, frames: slice, added: Layer) -> Tensor:
    """Where the added geometry shows instead of the photo.

    The photo's object pixels win where they lie on it. So does any pixel that the photo saw along
    all but the same ray, since the photo is the proof of what is there; that keeps frame 0 whole.
    """
    photo = warp.photo[frames]
    assert photo.object is not None
    depth, own = photo.depth[added.window], photo.object[added.window]
    travel = warp.path.poses[frames, :3, 3].norm(dim=1) * warp.path.intrinsics[frames, 0, 0]
    one_pixel = depth * added.depth / travel.clamp_min(1e-20).to(depth.device)[:, None, None]
    slack = one_pixel.maximum(own * warp.tolerance)
    return (added.depth > 0) & ((depth == 0) | (depth - added.depth > slack))


def _encode(
    warp: Warp, frames: slice, added: Layer, footprint: Tensor, encoding: Encoding
) -> tuple[Tensor, Tensor]:
    """The picture and mask of the added geometry, each source in its own style."""
    span = added.depth, added.depth
    if "depth" in (encoding.prior, encoding.aux):
        if encoding.depth_range == "frame":
            span = footprint_range(added.depth, footprint)
        else:
            centre, radius = bounding_sphere(warp.cache)
            along = warp.path.projections()[frames, 2]
            middle = (along[:, :3] @ centre.double() + along[:, 3]).to(added.depth)[:, None, None]
            span = middle - radius, middle + radius
    source = added.colour / 255, added.depth, span
    colour, trust = neutralise(*source, encoding.prior, encoding)
    if added.object is None or encoding.aux == encoding.prior:
        return colour, trust
    aux_colour, aux_trust = neutralise(*source, encoding.aux, encoding)
    return aux_colour.where(added.object[..., None], colour), aux_trust.where(added.object, trust)


def _paste(target: Tensor, source: Tensor, where: Tensor) -> None:
    torch.where(where, source, target, out=target)
