from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scenes import BALL, Scene, iou
from scipy import ndimage

from warphammer.errors import InputError
from warphammer.geometry.mesh import Mesh
from warphammer.prior.fuse import fuse
from warphammer.prior.inflate import inflate
from warphammer.render.compose import flatten
from warphammer.render.warp import render_warp


def solid(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)


@pytest.mark.parametrize("shape", ["ball", "box"])
@pytest.mark.parametrize("pitch", [8, 30])
def test_an_inflated_object_is_true_from_behind_and_rests_on_the_floor(shape, pitch):
    scene = Scene(shape, pitch)
    mesh = inflate(scene.cache(), scene.mask())
    heights = (mesh.vertices.numpy() - scene.centre) @ scene.up + BALL
    assert -0.02 < heights.min() < 0.05
    path = scene.orbit(90, 135, 180, 270)
    flat = flatten(render_warp(fuse(scene.cache(), scene.mask(), mesh), path))
    for frame in range(len(path)):
        truth = scene.shoot(path, frame)
        assert iou(flat.object[frame], truth.mask) > 0.82
        assert (np.abs(flat.depth[frame].numpy() - truth.depth) < 0.06)[truth.mask].mean() > 0.75
        red, green, blue = flat.colour[frame][flat.object[frame]].T  # never the room's grey
        assert ((red > 160) & (green < 120) & (blue < 80)).float().mean() > 0.99


@pytest.mark.parametrize("seed", range(10))
def test_any_mask_gives_a_closed_outward_facing_mesh(scene, seed):
    random = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(random.normal(size=(160, 240)), random.uniform(0.5, 12))
    mesh = inflate(scene.cache(), torch.tensor(noise > np.quantile(noise, 0.7)))
    assert solid(mesh).is_volume
    assert mesh.colours.isfinite().all()


def test_an_eye_is_not_repeated_on_the_back():
    scene = Scene(pitch=3)
    cache, image = scene.cache(), torch.full((160, 240, 3), 200, dtype=torch.uint8)
    image[72:82, 102:112] = 0
    cache = replace(cache, views=(replace(cache.photo, image=image),))
    mesh = inflate(cache, scene.mask())
    assert mesh.colours[mesh.vertices[:, 2] > scene.centre[2] + BALL / 2].min() > 0.4


def test_flat_depth_still_gives_a_body_and_thickness_scales_it(scene):
    cache = scene.cache(np.where(scene.shoot().mask, 2, 5).astype("f"))
    thin, usual = (np.ptp(inflate(cache, scene.mask(), t).vertices[:, 2].numpy()) for t in (0.5, 1))
    assert 0.25 < usual < 0.8
    assert thin == pytest.approx(usual / 2, rel=0.05)


def test_an_object_cut_by_the_frame_stays_thick_at_the_cut():
    scene = Scene(aside=1.1)
    assert scene.mask()[:, -1].any()
    mesh = inflate(scene.cache(), scene.mask())
    at_cut = mesh.vertices[mesh.vertices[:, 0] / mesh.vertices[:, 2] > 118 / 230]
    assert solid(mesh).is_volume
    assert np.ptp(at_cut[:, 2].numpy()) > BALL


@pytest.mark.parametrize("region", [np.s_[:, :], np.s_[80, 60:180], np.s_[70:75, 100:105]])
def test_extreme_masks_work(scene, region):
    mask = torch.zeros(160, 240)
    mask[region] = 1
    cache = fuse(scene.cache(), mask, inflate(scene.cache(), mask))
    frame = flatten(render_warp(cache, scene.orbit(0))).colour[0]
    np.testing.assert_array_equal(frame, scene.shoot().image)


def test_a_mask_of_another_size_and_inputs_stay_as_they_were(scene):
    cache, mask = scene.cache(), scene.mask()[::2, ::2].float()
    depth = cache.photo.depth.clone()
    fused = fuse(cache, mask, inflate(cache, mask))
    assert iou(fused.photo.mask, scene.mask()) > 0.94
    assert torch.equal(cache.photo.depth, depth)
    assert cache.photo.mask is None


def test_a_mesh_alone_marks_the_object(scene):
    assert iou(fuse(scene.cache(), None, scene.mesh()).photo.mask, scene.mask()) > 0.99


@pytest.mark.parametrize("step", [inflate, fuse])
def test_bad_masks_are_named(scene, step):
    with pytest.raises(InputError, match="mask is empty"):
        step(scene.cache(), torch.zeros(64, 64))
    with pytest.raises(InputError, match="invert the mask"):
        step(scene.cache(), ~scene.mask())


@pytest.mark.parametrize(
    ("scale", "cause"), [((1, -1, -1), "covers 0%"), ((3, 3, 3), "3.00 times")]
)
def test_a_mesh_that_is_not_posed_is_refused(scene, scale, cause):
    mesh = replace(scene.mesh(), vertices=scene.mesh().vertices * torch.tensor(scale))
    with pytest.raises(InputError, match=f"not posed.*{cause}"):
        fuse(scene.cache(), scene.mask(), mesh)


def test_a_damaged_mesh_is_refused():
    with pytest.raises(InputError, match="damaged"):
        Mesh(torch.zeros(3, 3), torch.tensor([[0, 1, 3]]))
