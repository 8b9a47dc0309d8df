"""FlexiCubes (Shen et al., 2023) on a sparse grid: the decoder's values to a coloured mesh."""

import functools
import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import InputError
from ...geometry.mesh import Mesh
from .sparse import Voxels

CORNERS = [(k & 1, k >> 1 & 1, k >> 2 & 1) for k in range(8)]
EDGES = list(
    zip((0, 1, 4, 0, 2, 3, 6, 2, 2, 3, 7, 6), (1, 5, 5, 4, 3, 7, 7, 6, 0, 1, 5, 4), strict=True)
)
# For X, Y and Z: one line of the grid, as an edge of each of its four cubes in ascending order.
SHARED = ((6, 4, 2, 0), (10, 9, 11, 8), (5, 1, 7, 3))
EMPTY = (
    "SAM 3D found no object here. Check that the mask covers one whole object, or try another seed."
)


@functools.cache
def tables() -> tuple[Tensor, Tensor]:
    """For each case: its edges' vertex numbers (256, 12), -1 if uncrossed; and the step (256, 3)
    through the face whose ambiguity must be settled with the cube beyond it, or zeros."""
    groups, steps = torch.full((256, 12), -1), torch.zeros(256, 3, dtype=torch.int64)
    for case in range(256):
        crossed = [e for e, (a, b) in enumerate(EDGES) if (case >> a ^ case >> b) & 1]
        label, ambiguous = {edge: edge for edge in crossed}, []
        for axis, side in itertools.product(range(3), (0, 1)):
            face = [k for k in range(8) if CORNERS[k][axis] == side]
            edges = [edge for edge in crossed if set(EDGES[edge]) <= set(face)]
            links = [edges] if len(edges) == 2 else []
            if len(edges) == 4:
                links = [[e for e in edges if k in EDGES[e]] for k in face if case >> k & 1]
                ambiguous.append((axis, 2 * side - 1))
            for a, b in links:
                label = {e: label[a] if old == label[b] else old for e, old in label.items()}
        names = sorted(set(label.values()))
        for edge in crossed:
            groups[case, edge] = names.index(label[edge])
        if len(ambiguous) == len(names) == 1:
            steps[case, ambiguous[0][0]] = ambiguous[0][1]
    return groups, steps


def extract(values: Tensor, active: Voxels) -> Mesh:
    """The surface in the cube -0.5..0.5, on the CPU, from the `active` cubes' values (N, 101)."""
    device, side = values.device, active.side
    corners, edges = torch.tensor(CORNERS, device=device), torch.tensor(EDGES, device=device)
    points, fields = _corner_fields(values, active, corners)

    # Inactive cubes beside a corner that is inside have surface too.
    inside = torch.zeros((side + 1,) * 3, dtype=torch.uint8, device=device)
    inside[points.places.unbind(1)] = (fields[:-1, 0] < 0).byte()
    cases = sum(
        inside[x : x + side, y : y + side, z : z + side] << k for k, (x, y, z) in enumerate(CORNERS)
    )
    assert isinstance(cases, Tensor)
    cubes = Voxels(((cases > 0) & (cases < 255)).nonzero(), side)
    if not len(cubes):
        raise InputError(EMPTY)
    case = cases[cubes.places.unbind(1)].long()
    groups, steps = (table.to(device) for table in tables())
    flagged = steps[case].any(1)
    opposed = flagged & F.pad(flagged, (0, 1))[cubes.find(cubes.places + steps[case])]
    group = groups[case.where(~opposed, 255 - case)]

    own = active.find(cubes.places)
    weights = values[own.clamp_max(len(active) - 1), 32:53].float() * (own < len(active))[:, None]
    beta, alpha = (1 + 0.99 * weights[:, :20].tanh()).split([12, 8], 1)
    gamma = 0.005 + 0.99 * weights[:, 20].sigmoid()

    cube, edge = (group >= 0).nonzero().unbind(1)
    places = cubes.places[cube, None] + corners[edges[edge]]
    sdf, offset, colour = fields[points.find(places)].split([1, 3, 3], 2)
    ends = torch.cat([places / side - 0.5 + offset.tanh() / (2 * side), colour.sigmoid()], 2)
    a, b = (sdf * alpha[cube[:, None], edges[edge], None]).unbind(1)
    crossings = F.pad((ends[:, 0] * b - ends[:, 1] * a) / (b - a), (0, 1), value=1)
    counts = group.amax(1) + 1
    number = (counts.cumsum(0) - counts)[:, None] + group
    sums = crossings.new_zeros(int(counts.sum()), 7)
    sums.index_add_(0, number[cube, edge], crossings * beta[cube, edge, None])
    vertices, colours = (sums[:, :6] / sums[:, 6:]).cpu().split(3, 1)

    faces = []
    for axis, shared in enumerate(SHARED):
        first = (group[:, shared[0]] >= 0).nonzero()[:, 0]
        around = torch.tensor(sorted(each for each in CORNERS if not each[axis]), device=device)
        four = cubes.find(cubes.places[first, None] + around).long()
        four = four[(four < len(cubes)).all(1)]
        positive = (case[four[:, :1]] >> EDGES[shared[0]][0] & 1) == 0
        quad, g = (
            each[:, [0, 1, 3, 2]].where(positive, each[:, [2, 3, 1, 0]])
            for each in (number[four, torch.tensor(shared, device=device)], gamma[four])
        )
        split = (g[:, 0] * g[:, 2] > g[:, 1] * g[:, 3])[:, None]
        faces.append(quad[:, [0, 1, 2, 0, 2, 3]].where(split, quad[:, [0, 1, 3, 3, 1, 2]]))
    return Mesh(vertices.contiguous(), torch.cat(faces).view(-1, 3).cpu(), colours.contiguous())


def _corner_fields(values: Tensor, active: Voxels, corners: Tensor) -> tuple[Voxels, Tensor]:
    """The cubes' corners, and the mean distance, offset and colour (M + 1, 7) at each.

    The last row is for corners that no active cube touches.
    """
    touched = values.new_zeros((active.side + 1,) * 3, dtype=torch.bool)
    for corner in corners:
        touched[(active.places + corner).unbind(1)] = True
    points = Voxels(touched.nonzero(), active.side + 1)
    sums = values.new_zeros(len(points) + 1, 8, dtype=torch.float32)
    for k, corner in enumerate(corners):
        columns = [k, *range(8 + 3 * k, 11 + 3 * k), *range(53 + 6 * k, 56 + 6 * k)]
        own = F.pad(values[:, columns].float(), (0, 1), value=1)
        sums.index_add_(0, points.find(active.places + corner), own)
    fields = sums[:, :7] / sums[:, 7:].clamp_min(1)
    fields[:, 0] -= 1 / active.side
    fields[-1, 0] = 1
    return points, fields
