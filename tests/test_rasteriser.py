import numpy as np
import pytest
import torch
from scenes import Scene

from warphammer.errors import InputError
from warphammer.geometry.cameras import Size
from warphammer.geometry.mesh import Mesh
from warphammer.render import zbuffer
from warphammer.render.triangles import Triangles
from warphammer.tensors import moved

SMALL = Scene(size=Size(47, 33), focal=30)


def draw(mesh, path, device, rasteriser="built-in"):
    layer = Triangles(moved(mesh, device), rasteriser).draw(path.projections(), path.size)
    return moved(layer, "cpu")


def soup(seed):
    """Triangles of all sizes, some through the camera's plane and some behind it."""
    random = np.random.default_rng(seed)
    corners = random.normal([0, 0, 1.5], 1.2, (60, 1, 3))
    corners = corners + random.normal(size=(60, 3, 3)) * 10 ** random.uniform(-1.5, 0, (60, 1, 1))
    colours = torch.tensor(random.uniform(size=(180, 3))).float()
    return Mesh(torch.tensor(corners).float().view(-1, 3), torch.arange(180).view(-1, 3), colours)


def trace(mesh, scene):
    """Solve ray = a + u (b - a) + v (c - a) for every pixel and face."""
    a, b, c = mesh.vertices.double().numpy()[mesh.faces].transpose(1, 0, 2)
    x, y = np.meshgrid(*(np.arange(side) + 0.5 for side in scene.size))
    rays = (np.stack([x, y, np.ones_like(x)], -1) @ np.linalg.inv(scene.k).T)[:, :, None]
    system = np.stack(np.broadcast_arrays(rays, a - b, a - c), -1)
    t, u, v = np.moveaxis(np.linalg.solve(system, a[..., None])[..., 0], -1, 0)
    t = np.where((t > 0) & (u >= 0) & (v >= 0) & (u + v <= 1), t, np.inf)
    face = t.argmin(-1)[..., None]
    t, u, v = (np.take_along_axis(values, face, -1) for values in (t, u, v))
    a, b, c = np.moveaxis(mesh.colours.numpy()[mesh.faces][face[..., 0]], 2, 0)
    hit = np.isfinite(t)
    return np.where(hit, t, 0)[..., 0], (a + u * (b - a) + v * (c - a)) * 255 * hit


@pytest.mark.parametrize("seed", range(12))
def test_it_equals_a_ray_tracer(seed, device):
    mesh = soup(seed)
    depth, colour = trace(mesh, SMALL)
    layer = draw(mesh, SMALL.orbit(0), device)
    same = np.isclose(layer.depth[0], depth, rtol=1e-3)
    assert same.mean() > 0.995
    assert np.abs(layer.colour[0].numpy() - colour)[same].max() < 1.5


def test_a_closed_mesh_has_no_pinholes(device):
    scene = Scene(size=Size(900, 600), focal=1400)
    path = scene.orbit(0, 77, 191)
    layer = draw(scene.mesh(), path, device)
    for frame in range(3):
        truth = scene.shoot(path, frame)
        body = truth.mask & (truth.depth < truth.depth[truth.mask].max() - 0.05)
        assert np.abs(layer.depth[frame].numpy() - truth.depth)[body].max() < 0.01


def test_textures_start_at_the_top_left(device):
    vertices = torch.tensor([[-1.0, -1, 2], [1, -1, 2], [-1, 1, 2], [1, 1, 2]])
    texture = torch.tensor([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [9, 9, 9]]]).byte()
    faces = torch.tensor([[0, 1, 2], [1, 3, 2]])
    mesh = Mesh(vertices, faces, None, vertices[:, :2] / 2 + 0.5, texture)
    colour = draw(mesh, SMALL.orbit(0), device).colour[0]
    assert torch.equal(colour[4::24, 11:36:24], texture)


def test_small_memory_runs_change_nothing(monkeypatch):
    whole = draw(soup(3), SMALL.orbit(0, 40), "cpu")
    monkeypatch.setattr(zbuffer, "RUN", 50)
    assert torch.equal(draw(soup(3), SMALL.orbit(0, 40), "cpu").depth, whole.depth)


def test_a_mesh_out_of_sight_draws_nothing(scene, device):
    mesh = scene.mesh()
    behind = Mesh(-mesh.vertices, mesh.faces)
    assert not draw(behind, scene.orbit(0), device).depth.any()


def test_nvdiffrast_draws_the_same():
    pytest.importorskip("nvdiffrast.torch")
    scene = Scene(size=Size(1001, 703), focal=1100)
    for mesh in (scene.mesh(), soup(0), soup(1)):
        ours, theirs = (
            draw(mesh, scene.orbit(0, 50, 160), "cuda", name) for name in ("built-in", "nvdiffrast")
        )
        same = torch.isclose(ours.depth, theirs.depth, rtol=1e-3)
        print(f"same depth on {same.float().mean():.4%} of pixels")
        assert same.float().mean() > 0.999
        assert (ours.colour.int() - theirs.colour.int())[same].abs().float().mean() < 0.05


def test_nvdiffrast_is_refused_where_it_cannot_run(scene):
    with pytest.raises(InputError, match="built-in"):
        Triangles(scene.mesh(), "nvdiffrast")
