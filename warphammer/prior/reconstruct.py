"""The paper's object prior: SAM 3D's mesh, posed in the scene (WarpHammer, section 3.2)."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..geometry.cache import Cache, View
from ..geometry.mesh import Mesh
from ..models.sam3d.inputs import Inputs, prepare
from ..models.sam3d.pipeline import STEPS, Pipeline, Structure
from ..models.sam3d.sparse import offsets
from ..tensors import resize
from .fit import fit_mesh
from .fuse import fuse
from .refit import FINE, ROUGH, bounded_refit, sights
from .sight import Samples, Sight

CRUMB = 0.005  # of the largest piece's faces
MISSED = 0.5  # a predicted pose that scores less is searched for anew


def reconstruct(
    cache: Cache, mask: Tensor, pipeline: Pipeline, seed: int = 0, steps: int = STEPS
) -> Mesh:
    """Auxiliary views help to shape it, in grey. Its colours come from the photo alone."""
    cache, generator = fuse(cache, mask), torch.Generator().manual_seed(seed)
    views = [_inputs(view) for view in (cache.photo, *cache.aux)]
    best, *others = pipeline.structures(views, steps, generator)
    if others:  # two views may disagree on a symmetric object's heading, and blur it
        rough = sights(cache, ROUGH[0])
        best = min(best, *others, key=lambda each: _voxel_cost(each, rough))
    mesh = without_crumbs(pipeline.mesh(views[0], best.voxels, steps, generator))
    fit = bounded_refit(Samples.of(mesh, FINE[1]), best.pose, sights(cache, FINE[0]))
    if fit.score < MISSED:
        fit = min(fit, fit_mesh(cache, mask, mesh), key=lambda each: each.cost)
    return fit.pose.mesh(mesh)


def total_steps(cache: Cache, steps: int) -> int:
    return steps * (2 + bool(cache.aux))


def _inputs(view: View) -> Inputs:
    image = resize(view.image, view.grid).expand(-1, -1, 3) / 255
    return prepare(image, view.solid if view.mask is None else view.mask, view.points())


def _voxel_cost(structure: Structure, views: list[Sight]) -> float:
    """A voxel's normal is the direction in which its neighbours spread least."""
    voxels = structure.voxels
    around = (voxels.neighbours < len(voxels)).cpu().float()[..., None] * offsets(-1, 0, 1)
    normals = torch.linalg.eigh(around.mT @ around).eigenvectors[..., 0].numpy()
    random = np.random.default_rng(0)
    chosen = random.integers(len(voxels), size=ROUGH[1])
    points = (
        voxels.places.cpu().numpy()[chosen] + random.random((ROUGH[1], 3))
    ) / voxels.side - 0.5
    return bounded_refit(Samples(points, normals[chosen], None), structure.pose, views).cost


def without_crumbs(mesh: Mesh) -> Mesh:
    """A vertex-coloured mesh less its tiny loose pieces."""
    faces, count = mesh.faces.numpy(), len(mesh.vertices)
    ends = faces[:, :2].ravel(), faces[:, 1:].ravel()
    links = sparse.coo_matrix((np.ones(len(ends[0]), bool), ends), (count, count))
    pieces, piece = sparse.csgraph.connected_components(links, directed=False)
    sizes = np.bincount(piece[faces[:, 0]], minlength=pieces)
    kept = torch.from_numpy((sizes >= CRUMB * sizes.max())[piece])
    return replace(
        mesh,
        vertices=mesh.vertices[kept],
        faces=(kept.cumsum(0) - 1)[mesh.faces[kept[mesh.faces[:, 0]]]],
        colours=None if mesh.colours is None else mesh.colours[kept],
    )
