"""SAM 3D against the authors' pipeline and spconv: see fixtures/README.md."""

from dataclasses import replace
from pathlib import Path

import pytest
import tiny_geometry as tiny
import torch
import trimesh
from safetensors.torch import load_file
from scipy.spatial import KDTree
from tiny_models import draw

from warphammer.errors import InputError
from warphammer.models.sam3d import sparse, weights
from warphammer.models.sam3d.inputs import prepare
from warphammer.models.sam3d.pipeline import STEPS, Pipeline
from warphammer.models.sam3d.sparse import Voxels
from warphammer.models.sam3d.structure import SIZES
from warphammer.models.sam3d.surface import CORNERS, extract

TRUTH = load_file(Path(__file__).with_name("fixtures") / "sam3d.safetensors")
IMAGE, MASK, POINTS = tiny.sam3d_view()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.write_sam3d(tmp_path_factory.mktemp("sam3d") / "checkpoints")


@pytest.fixture(scope="module")
def model(folder):
    return weights.load_sam3d(folder, torch.float32)


def view(image=IMAGE, mask=MASK, points=POINTS):
    return prepare(image / 255, mask, points)


def error(ours, name, step=1):
    return float((ours.flatten()[::step] - TRUTH[name].flatten()).abs().max())


def test_every_real_key_and_shape_has_its_place():
    files = tiny.sam3d_shapes(**tiny.REAL_SAM)
    assert [len(shapes) for shapes in files.values()] == [945 + 722, 526 + 699, 74, 120]
    for file, prefix, kind in weights.PHASES:
        renamed = {weights.ours(key): shape for key, shape in files[file].items()}
        shapes = {k.removeprefix(prefix): v for k, v in renamed.items() if k.startswith(prefix)}
        with torch.device("meta"):
            assert {key: each.shape for key, each in kind(shapes).state_dict().items()} == shapes


def test_picture_to_posed_mesh_equals_the_authors(model):
    """With the default steps and guidance, OpenCV points, sky at infinity and a padded crop."""
    states, generator, pipeline = [], torch.Generator().manual_seed(7), Pipeline(model)
    with model.occupancy.register_forward_hook(lambda _, x, y: states.append((x[0], y))):
        (structure,) = pipeline.structures([view()], STEPS, generator)
    assert error(states[0][0][: SIZES[0]], "shape", 17) < 1e-4
    assert error(states[0][1], "logits", 131) < 1e-4
    assert torch.equal(structure.voxels.places, TRUTH["voxels"].long())
    mesh = structure.pose.mesh(pipeline.mesh(view(), structure.voxels, STEPS, generator))
    assert [len(mesh.vertices), len(mesh.faces)] == pytest.approx(
        TRUTH["counts"].tolist(), rel=1e-4
    )
    distances = KDTree(torch.cat([mesh.vertices, mesh.colours], 1)).query(TRUTH["mesh"])[0]
    assert distances.max() < 1e-4


def test_condition_tokens_equal_the_authors_and_traps_change_them(model):
    assert error(model.structure_embedder(view()), "tokens1", 211) < 1e-4
    assert error(model.latent_embedder(view()), "tokens2", 211) < 1e-4
    right = view()
    for wrong in (
        view(points=POINTS * torch.tensor([-1, -1, 1])),  # the other axes
        view(image=IMAGE * MASK[..., None]),  # a masked picture
        view(points=POINTS.where(MASK[..., None], torch.nan)),  # only the object's points
        replace(right, points=right.points.where(right.points != 0, torch.nan)),  # NaN padding
    ):
        assert error(model.structure_embedder(wrong), "tokens1", 211) > 0.05


def test_mostly_sky_gives_a_finite_scale():
    assert POINTS.isinf().any(2).float().mean() > 0.5
    assert 0 < view().scale == view(points=POINTS.where(POINTS.isfinite(), torch.nan)).scale < 9


def test_sparse_stages_equal_spconv_in_runs_too(model, monkeypatch):
    """A transposed 1x1x1 weight, or a pool that divides by n, fails here."""
    monkeypatch.setattr(sparse, "GATHERED", 300_000)
    voxels, flow = Voxels(tiny.blob(64), 64), model.latent_flow
    x, keys = draw("x", len(voxels), 8), [b.read(draw("tokens", 5, 64)) for b in flow.blocks]
    assert error(flow(x, 0.3, keys, voxels, *voxels.parents()), "blob.flow") < 1e-4
    assert error(model.decoder(x, voxels)[0], "blob.values", 997) < 1e-4
    pooled = sparse.pool(torch.ones(2, 1), torch.zeros(2, dtype=torch.int64), 1)
    assert float(pooled) == pytest.approx(2 / 3)


def test_the_surface_has_the_authors_vertices_and_faces(device):
    cubes = Voxels(tiny.blob(16).to(device), 16)
    mesh = extract(draw("values", len(cubes), 101).to(device), cubes)
    ours = torch.cat([mesh.vertices, mesh.colours], 1)
    distances, theirs = KDTree(TRUTH["surface.vertices"]).query(ours)
    assert distances.max() < 1e-5
    assert sorted(theirs[mesh.faces].tolist()) == sorted(TRUTH["surface.faces"].tolist())


def test_a_sphere_comes_out_closed_and_round():
    places = sparse.offsets(*range(24))
    distances = ((places[:, None] + torch.tensor(CORNERS)) / 24 - 0.5).norm(dim=2) - 0.3
    values = torch.nn.functional.pad(distances + 1 / 24, (0, 93))
    mesh = extract(values, Voxels(places, 24))
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert solid.is_watertight
    assert solid.volume == pytest.approx(4.18879 * 0.3**3, rel=0.04)


def test_a_second_view_steers_the_shape_and_a_repeated_one_does_not(model):
    flow, (a, b) = model.structure_flow, draw("views", 2, 9, 64)
    noise = flow.noise(torch.Generator().manual_seed(0))
    one, same, two = (flow.sample(noise, views, 2, int) for views in ([a], [a, a], [a, b]))
    torch.testing.assert_close(same, one)
    assert (two - one)[: SIZES[0]].abs().mean() > 0.05


def test_faults_are_named(folder, tmp_path):
    with pytest.raises(InputError, match=r"lacks ss_generator.ckpt.*gated"):
        weights.load_sam3d(tmp_path, torch.float32)
    with pytest.raises(InputError, match="line or a speck"):
        view(mask=MASK & (torch.arange(62) == 12))
    hollow = weights.load_sam3d(folder, torch.float32)
    hollow.occupancy.out_layer[2].bias.data = torch.tensor([-99.0])
    with pytest.raises(InputError, match="found no object"):
        Pipeline(hollow).structures([view()], 1, torch.Generator())
