"""Draws a mesh: a rasteriser says which face each pixel sees, and one shader colours it."""

import itertools
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from ..errors import InputError
from ..geometry.cameras import Size
from ..geometry.mesh import Mesh
from ..tensors import add_product, sample, take
from .layer import Layer
from .zbuffer import ZBuffer, whole_pixel_centres

RasteriserName = Literal["built-in", "nvdiffrast"]
# Projected vertices (3, T, N) as (x z, y z, z), and faces (3, M), to 1 + the face seen (T, H, W).
Rasteriser = Callable[[Tensor, Tensor, Size], Tensor]

SEAM = 2e-3  # pixels by which faces overlap, so that rounding opens no gap between them
GREY = 0.6


def rasterise(points: Tensor, faces: Tensor, size: Size) -> Tensor:
    """The built-in rasteriser. Both sides of a face are drawn, and faces may cross the camera."""
    frames = points.shape[1]
    zbuffer = ZBuffer(frames, size, points.device)
    screen = torch.cat([points[:2] / points[2], points[2:]])
    corners = take(screen, faces.view(-1)).view(3, frames, 3, -1).transpose(1, 2)
    first, last = zbuffer.boxes(corners[:2].amin(1), corners[:2].amax(1))
    # A face that reaches behind the camera has no box; its edges alone bound it.
    behind = corners[2].amin(0) <= 0
    shown = ((last - first).amin(0) >= 0) | behind
    frame, face = (shown & (corners[2].amax(0) > 0)).nonzero().T.contiguous()
    flat = face.add(frame, alpha=faces.shape[1])
    behind = take(behind.view(-1), flat)
    first = take(first.flatten(1), flat).masked_fill_(behind, 0)
    last = take(last.flatten(1), flat).where(~behind, first.new_tensor(size)[:, None] - 1)

    edges, depths = _edges(points, faces, frame, face, first)
    volume = (edges[2] * depths).sum(0)
    limits = 1 / torch.stack([depths.amax(0), depths.amin(0).clamp_min_(1e-20)])
    plane = torch.cat([edges.sum(1) / volume, limits])
    edges *= volume.sign()
    edges[2] += SEAM * (edges[0].abs() + edges[1].abs())
    extent = last.sub_(first).masked_fill_(volume == 0, -1)
    zbuffer.fill(zbuffer.address(frame, first), extent, edges, plane, face + 1)
    return zbuffer.ids()


def _edges(
    points: Tensor, faces: Tensor, frame: Tensor, face: Tensor, origin: Tensor
) -> tuple[Tensor, Tensor]:
    """Edge functions (a b c, edge, n) of n faces about the pixels `origin`, and depths (3, n).

    At any pixel the three values are in proportion to its perspective-correct vertex weights.
    """
    vertices = take(faces, face).add_(frame, alpha=points.shape[2])
    corners = take(points.flatten(1), vertices.view(-1)).view(3, 3, len(face))
    corners[:2].addcmul_(origin[:, None], corners[2], value=-1)
    edges = torch.empty_like(corners)
    for part, edge in itertools.product(range(3), repeat=2):  # cross products of opposite corners
        p, q = corners[:, edge - 2], corners[:, edge - 1]
        torch.mul(p[part - 2], q[part - 1], out=edges[part, edge])
        edges[part, edge].addcmul_(p[part - 1], q[part - 2], value=-1)
    return edges, corners[2]


class Nvdiffrast:
    """NVIDIA's rasteriser behind the same interface. Its licence is non-commercial."""

    def __init__(self, device: torch.device) -> None:
        if device.type != "cuda":
            raise InputError("nvdiffrast needs an NVIDIA GPU. Choose the built-in rasteriser.")
        try:
            import nvdiffrast.torch
        except ImportError as error:
            raise InputError(
                "nvdiffrast is not installed. Choose the built-in rasteriser."
            ) from error
        self.api: Any = nvdiffrast.torch
        self.context = self.api.RasterizeCudaContext(device)

    def __call__(self, points: Tensor, faces: Tensor, size: Size) -> Tensor:
        x, y, z = points
        near = z.abs().amax() * 1e-3
        x, y = (2 * x + z) / size.width - z, (2 * y + z) / size.height - z
        clip = torch.stack([x, y, z - 2 * near, z], -1)
        triangles = faces.T.int().contiguous()
        seen, _ = self.api.rasterize(self.context, clip, triangles, size[::-1], grad_db=False)
        return seen[..., 3].long()


class Triangles:
    """A mesh made ready to draw."""

    def __init__(self, mesh: Mesh, rasteriser: RasteriserName = "built-in") -> None:
        self.vertices = mesh.vertices.T.contiguous()
        self.faces = mesh.faces.T.contiguous()
        self.primitives = 2 * len(mesh.faces)  # a face takes twice a depth sample's memory
        self.rasterise: Rasteriser = rasterise
        if rasteriser == "nvdiffrast":
            self.rasterise = Nvdiffrast(self.vertices.device)
        plain = torch.full_like(mesh.vertices, GREY if mesh.texture is None else 1.0)
        attributes = [plain if mesh.colours is None else mesh.colours]
        self.texture = None
        if mesh.texture is not None and mesh.uvs is not None:
            self.texture = mesh.texture.permute(2, 0, 1) / 255
            attributes.append(mesh.uvs)
        self.attributes = torch.cat(attributes, 1).T.contiguous()

    def draw(self, projections: Tensor, size: Size) -> Layer:
        """The mesh through (T, 3, 4) `projections`."""
        matrices = whole_pixel_centres(projections).float().to(self.vertices.device)
        columns = matrices.permute(2, 1, 0).contiguous()[..., None]
        # Not a matrix product: another pack may allow TF32 there, which is off by a pixel.
        points = (columns[0] * self.vertices[0]).add_(columns[3])
        for axis in (1, 2):
            add_product(points, columns[axis], self.vertices[axis])
        ids = self.rasterise(points, self.faces, size)

        frame, y, x = ids.nonzero().T.contiguous()
        pixel = (frame * size.height + y) * size.width + x
        face = take(ids.view(-1), pixel) - 1
        edges, depths = _edges(points, self.faces, frame, face, torch.stack([x, y]).float())
        weights = (edges[2] / edges[2].sum(0)).nan_to_num_(1.0).clamp_(1e-9, 1)
        weights /= weights.sum(0)
        values = take(self.attributes, take(self.faces, face).view(-1))
        values = (values.view(len(values), 3, len(face)) * weights).sum(1)
        colours = values[:3]
        if self.texture is not None and len(face):
            uv = values[3:].where((values[3:] - 0.5).abs() <= 0.501, values[3:] % 1)
            colours = colours * sample(self.texture, (uv.T * 2 - 1)[None, None])[0, :, 0]

        colour = torch.zeros(*ids.shape, 3, dtype=torch.uint8, device=ids.device)
        colour.view(-1, 3)[pixel] = (colours.clamp(0, 1) * 255 + 0.5).to(torch.uint8).T
        depth = torch.zeros(ids.shape, device=ids.device)
        depth.view(-1)[pixel] = (weights * depths).sum(0).clamp_min_(1e-20)
        return Layer(colour, depth)
