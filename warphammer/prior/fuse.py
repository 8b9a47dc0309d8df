"""Joins the object prior to the cache (WarpHammer, eq. 2)."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..geometry.cache import Cache, View
from ..geometry.mesh import Mesh
from ..render.triangles import Triangles
from ..tensors import CPU, fill_nearest, moved
from .outline import mark_object

MIN_COVER = 0.3  # of the mask
MAX_DEPTH_RATIO = 1.5


def fuse(cache: Cache, mask: Tensor | None = None, mesh: Mesh | None = None) -> Cache:
    """The cache with its object marked and, given a `mesh` posed in the scene, completed.

    The photo's object pixels are laid onto the mesh along their own rays, so they cover it from
    every side that the photo saw. Without a mask, the object is wherever the photo shows the mesh.
    """
    cache, mesh = cache.to(CPU), moved(mesh, CPU)
    photo = cache.photo
    if mesh is None:
        if mask is None:
            raise InputError("There is nothing to fuse. Connect a mask, a mesh or both.")
        return replace(cache, views=(mark_object(photo, mask), *cache.views[1:]))

    surface = mesh_depth(photo, mesh)
    if mask is None:
        mask = (surface > 0) & (photo.depth > surface - 4 * mesh.tolerance)
        _check_pose(photo.depth, surface, mask)
    photo = mark_object(photo, mask)
    assert photo.mask is not None
    _check_pose(photo.depth, surface, photo.mask)

    # The mesh's own edges may be a pixel or two off, so any depth close by will do.
    surface = torch.from_numpy(fill_nearest(surface.numpy(), surface.numpy() > 0))[None]
    far, near = (sign * F.max_pool2d(sign * surface, 3, 1, 1)[0] for sign in (1, -1))
    laid = photo.depth.clamp(near - mesh.tolerance / 2, far + mesh.tolerance / 4)
    photo = replace(photo, depth=laid.where(photo.mask & (laid > 0), photo.depth))
    return replace(cache, views=(photo, *cache.views[1:]), mesh=mesh)


def mesh_depth(view: View, mesh: Mesh) -> Tensor:
    """The mesh's depth on the view's grid; 0 beside it."""
    return Triangles(mesh).draw(view.grid_camera().projections(), view.grid).depth[0]


def scale_to_mesh(cache: Cache, mesh: Mesh) -> Cache:
    """Rescale a one-view cache whose depth has no units, so that it meets a posed mesh."""
    photo = cache.photo
    surface = mesh_depth(photo, mesh)
    shared = (surface > 0) & photo.solid
    if not shared.any():
        return cache
    scale = (surface / photo.depth)[shared].median()
    return replace(cache, views=(replace(photo, depth=photo.depth * scale),))


def _check_pose(depth: Tensor, surface: Tensor, mask: Tensor) -> None:
    covered = mask & (surface > 0)
    share = float(covered.sum() / mask.sum().clamp_min(1))
    ratio = float((surface / depth)[covered].median())
    if share < MIN_COVER:
        fault = f"it covers {share:.0%} of the object"
    elif not 1 / MAX_DEPTH_RATIO < ratio < MAX_DEPTH_RATIO:
        fault = f"it lies at {ratio:.2f} times the object's distance"
    else:
        return
    raise InputError(
        f"The mesh is not posed in this scene: seen from the photo's camera, {fault}. "
        "Pose it with Fit Mesh (on the command line, leave out --posed)."
    )
