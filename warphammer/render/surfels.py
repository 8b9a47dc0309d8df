"""Draws a lifted view from other cameras.

The depth grid's quads settle what is visible. Colour then comes from following each output
pixel's ray back into the picture, which filters it only once.

A point of the view is (x, y, 1, q): its place on the grid and its inverse depth. Projection into
another camera is linear in these.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry.cache import View
from ..geometry.cameras import Size, resize_intrinsics
from ..geometry.depth import resample_inverse
from ..limits import GRID_PIXELS
from ..tensors import add_product, resize, sample, take
from . import quads
from .layer import Layer
from .zbuffer import ZBuffer, pack, whole_pixel_centres

EDGE_SLOPE = 10.0  # a lone step steeper than this tangent parts two surfaces
FRINGE_PARALLAX = 2.0  # pixels; once an edge has opened this far, its mixed colours are dropped
MAX_FOOTPRINT = 256  # pixels; a sample that looms larger is about to hit the lens


class Surfels:
    """A view made ready to draw at `scale` times its picture's size.

    If the view's object `has_mesh`, its outline, which is mixed with the background, gives way to
    that once the camera moves. Otherwise it hides a little of what is behind it, as a hole.
    """

    def __init__(self, view: View, scale: float, has_mesh: bool = False) -> None:
        size = view.size.scaled(min(scale, 1.0))
        grid = size if size.pixels < view.grid.pixels else view.grid
        self.grid, self.primitives = grid, grid.pixels
        self.texture, self.reach = _texture(resize(view.image, size))
        intrinsics = resize_intrinsics(view.intrinsics.cpu().double(), view.size, grid)
        lift = torch.block_diag(intrinsics.inverse(), intrinsics.new_ones(1, 1))
        self.to_world = view.pose.cpu().double() @ lift
        focal = float(intrinsics[0, 0])

        solid = view.depth[view.solid]
        backdrop = torch.maximum(1000 * solid[::17].median(), 2 * solid.max())
        inverse = (1 / view.depth.minimum(backdrop)).where(view.depth > 0, 0)
        inverse = resample_inverse(inverse, grid)
        step = inverse * (EDGE_SLOPE / focal)
        dx, dy = quads.slope(inverse, step), quads.slope(inverse.T, step.T).T
        own = quads.own_corners(inverse, dx, dy)
        self.lattice = quads.lattice(own, EDGE_SLOPE / focal)

        self.marks = self.walls = None
        outline = torch.zeros_like(inverse, dtype=torch.bool)
        if view.mask is not None:
            mask = resize(view.mask.float()[..., None], grid)[..., 0] > 0.5
            self.marks = F.pad(mask.flatten(), (1, 0))
            if has_mesh:
                outline = mask & (F.max_pool2d((~mask).float()[None], 5, 1, 2)[0] > 0)
            else:
                self.lattice, wall = quads.skirt(self.lattice, mask, focal)
                self.walls = wall.float()
        # How far the camera may move before a quad that spans an edge becomes a hole.
        gap = (torch.stack(quads.corners(self.lattice)) - own).amax(0)
        gap = gap.where(gap > step.minimum(0.5 * inverse) * 0.8, inverse * outline)
        self.travel = (FRINGE_PARALLAX / focal / gap.clamp_min(1e-30)) * (inverse > 0)

        x, y = (torch.arange(side, device=inverse.device) + 0.5 for side in grid)
        x, y = x.expand_as(inverse), y[:, None].expand_as(inverse)
        table = torch.stack([dx, dy, inverse - dx * x - dy * y, x, y, self.travel]).flatten(1)
        self.table = F.pad(table, (1, 0))  # column 0 is for holes

    def draw(self, projections: Tensor, size: Size) -> Layer:
        """The view through (T, 3, 4) `projections`."""
        forward = whole_pixel_centres(projections) @ self.to_world
        backward = forward[:, :, :3].inverse()
        backward = torch.cat([backward, -backward @ forward[:, :, 3:]], 2)
        moved = (self.to_world[:3, :3] @ backward[:, :, 3:]).norm(dim=1)[..., None]
        forward, backward, moved = (
            m.float().to(self.table.device) for m in (forward, backward, moved)
        )
        return self._shade(self._visible(forward, moved, size), forward, backward, moved)

    def _visible(self, forward: Tensor, moved: Tensor, size: Size) -> Tensor:
        """(T, H, W): 1 + the index of the nearest sample that faces each pixel."""
        frames, width = len(forward), self.grid.width
        zbuffer = ZBuffer(frames, size, forward.device)
        shift = forward[:, :, 3].T[..., None, None]
        points = add_product(_affine(forward, Size.of(self.lattice)), shift, self.lattice)
        ahead = F.threshold(points[2], 0, torch.nan, inplace=True)
        screen, nearness = points[:2].div_(ahead), self.lattice / ahead

        low, high = screen, screen
        for axis in (2, 3):
            length = screen.shape[axis] - 1
            low = low.narrow(axis, 0, length).minimum(low.narrow(axis, 1, length))
            high = high.narrow(axis, 0, length).maximum(high.narrow(axis, 1, length))
        first, last = zbuffer.boxes(low, high)
        extent = last.sub_(first)
        a, b, c, d = quads.corners(screen)
        facing = _cross(d - a, c - b).minimum(self.travel - moved)
        if self.walls is not None:  # these have two sides, and stay
            facing = facing.maximum(self.walls)
        shown = extent[0].minimum(extent[1]).add_(0.5).minimum(facing) > 0
        reach = extent[0].maximum(extent[1])
        a, _, _, d = quads.corners(nearness)
        nearness, first, extent = (a + d).view(-1), first.view(2, -1), extent.view(2, -1)

        def chosen(which: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
            flat = which.view(-1).nonzero()[:, 0]
            frame = flat // self.primitives if frames > 1 else flat.new_zeros(1)
            origin = zbuffer.address(frame, take(first, flat))
            return flat, frame, origin, flat + (1 - frame * self.primitives)

        # Most quads reach no more than 2x2 pixels, and their box is as good as their shape.
        small = reach < 1.5
        flat, _, origin, ids = chosen(shown & small)
        shape = take(extent[0].add(extent[1], alpha=2), flat)
        zbuffer.stamp(origin, shape, pack(take(nearness, flat), ids))

        flat, frame, origin, ids = chosen(shown & ~small & (reach < MAX_FOOTPRINT))
        top_left = flat + flat // width + frame * (width + 1)
        four = torch.cat([top_left + (row * (width + 1) + column) for row, column in quads.SIDES])
        shapes = take(screen.view(2, -1), four).view(2, 4, len(flat)) - take(first, flat)[:, None]
        plane = F.pad(take(nearness, flat).expand(3, -1), (0, 0, 2, 0))
        zbuffer.fill(origin, take(extent, flat), _parallelogram(shapes), plane, ids)
        return zbuffer.ids()

    def _shade(self, ids: Tensor, forward: Tensor, backward: Tensor, moved: Tensor) -> Layer:
        """Meet each pixel's ray with the plane of the sample it sees, and look the colour up."""
        frames, height, width = ids.shape
        table = take(self.table, ids.view(-1)).view(-1, frames, height, width)
        plane, centre = table[:3], table[3:5]
        valid = (table[5] - moved).sign_().relu_()
        rays = _affine(backward, Size(width, height))
        eye = backward[:, :, 3].T[..., None, None]
        hit = add_product(rays, _dot(plane, rays).div_(_dot(plane, eye).sub_(1)), -eye)
        # A plane seen edge-on is met far from its sample; stay beside the sample.
        x, y = hit[:2].div_(hit[2]).sub_(centre).nan_to_num_().clamp_(-1.5, 1.5).add_(centre)

        inverse = plane[2].addcmul(plane[0], x).addcmul_(plane[1], y).clamp_min_(1e-30)
        row = forward[:, 2].T[..., None, None]
        depth = add_product((row[0] * x).add_(row[2]), row[1], y).div_(inverse).add_(row[3])
        depth = depth.clamp_(1e-20, 1e30).mul_(valid)

        for place, side, reach in zip((x, y), self.grid, self.reach, strict=True):
            place.sub_(side / 2).mul_(2 * reach / side)
        # Two halves, because the CPU gives each batch entry only one core.
        halves = 2 if frames == 1 and height % 2 == 0 else 1
        where = hit[:2].view(2, frames * halves, -1, width).permute(1, 2, 3, 0)
        colour = sample(self.texture, where).mul_(valid.view(len(where), 1, -1, width))
        colour = torch.stack(colour.to(torch.uint8).unbind(1), -1).view(frames, height, width, -1)
        if self.marks is None:
            return Layer(colour, depth, torch.zeros_like(depth, dtype=torch.bool))
        return Layer(colour, depth, take(self.marks, ids.view(-1)).view_as(ids) & (depth > 0))


def _texture(image: Tensor) -> tuple[Tensor, tuple[float, float]]:
    """A picture as (C, H, W) for bilinear look-ups, and where its edges lie on that texture.

    Cubic values between the pixels make those look-ups nearly as sharp as bicubic ones, at a third
    of the cost. Values are raised by a half, so that truncating them rounds.
    """
    size = Size.of(image)
    texture = image.permute(2, 0, 1)[None].float().contiguous()
    if size.pixels > 2 * GRID_PIXELS:
        return texture[0] + 0.5, (1.0, 1.0)
    for axis, padding in ((3, (1, 1, 0, 0)), (2, (0, 0, 1, 1))):
        a, b, c, d = F.pad(texture, padding, mode="replicate").unfold(axis, 4, 1).unbind(-1)
        between = (b + c) * 0.59375 - (a + d) * 0.09375
        woven = torch.stack([b, between], axis + 1).flatten(axis, axis + 1)
        texture = torch.cat([woven, texture.narrow(axis, -1, 1)], axis)
    width, height = (2 * side / (2 * side - 1) for side in size)
    return texture[0].clamp_(0, 255).add_(0.5), (width, height)


def _parallelogram(corners: Tensor) -> Tensor:
    """Four half-planes (3, 4, n) that enclose each quad (2, 4, n), even a twisted one."""
    a, b, c, d = corners.unbind(1)
    centre, twist = (a + b + c + d) / 4, (a - b - c + d) / 4
    axes = torch.stack([b - a + d - c, c - a + d - b], 1) / 2
    reach = _cross(axes[:, 0], axes[:, 1]).abs() * 0.51 + _cross(axes, twist[:, None]).abs()
    middle = _cross(axes, centre[:, None])
    one_side = torch.stack([-axes[1], axes[0], reach - middle])
    return torch.cat([one_side, torch.stack([axes[1], -axes[0], reach + middle])], 1)


def _affine(matrices: Tensor, size: Size) -> Tensor:
    """(3, T, H, W): the first three columns of (T, 3, 4) `matrices` applied to every (x, y, 1)."""
    x, y = (torch.arange(side, device=matrices.device).float() for side in size)
    columns = matrices.permute(2, 1, 0).contiguous()[..., None, None]
    return columns[0] * x + (columns[1] * y[:, None] + columns[2])


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return (a[0] * b[1]).addcmul_(a[1], b[0], value=-1)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return add_product(add_product(a[0] * b[0], a[1], b[1]), a[2], b[2])
