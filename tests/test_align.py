"""A second view, with true geometry in place of a model's; and a clip's camera move."""

from dataclasses import astuple, replace

import numpy as np
import pytest
import scenes
import torch
from scenes import Scene
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from surveys import filmed, surveyed

from warphammer.errors import InputError
from warphammer.footage import survey_clip
from warphammer.geometry.cameras import Size, crop_intrinsics, resize_intrinsics
from warphammer.geometry.survey import Survey
from warphammer.prior.align import align
from warphammer.prior.crops import Crop
from warphammer.prior.fuse import fuse
from warphammer.prior.inflate import inflate
from warphammer.render.compose import compose
from warphammer.render.encoding import Encoding
from warphammer.render.warp import render_warp

SCENE = Scene("box")


def aligned(degrees, other=SCENE, paint=lambda image: image):
    path = SCENE.orbit(0, degrees)
    image, *rest = astuple(other.shoot(path, 1))
    shots = [astuple(SCENE.shoot()), (paint(image), *rest)]
    cache = fuse(SCENE.cache(), SCENE.mask())
    return align(cache, *surveyed(shots, path.poses.numpy(), SCENE.k, side=224))


def turn_error(result, degrees):
    (view,) = result.cache.aux
    gap = view.pose[:3, :3] @ SCENE.orbit(degrees).poses[0, :3, :3].T
    return np.degrees(Rotation.from_matrix(gap).magnitude())


@pytest.mark.parametrize("degrees", [100, 180])
def test_the_view_lands_on_the_object_through_noise_and_outliers(degrees):
    result = aligned(degrees)
    (view,) = result.cache.aux
    room = view.world_points()[view.solid].numpy() @ SCENE.to_room[:3, :3].T + SCENE.to_room[:3, 3]
    assert turn_error(result, degrees) < 1
    assert np.abs((np.abs(room) - scenes.BOX).max(1)).mean() < 0.01
    assert "Warning" not in result.report()


def test_a_rod_does_not_spin_about_its_length(monkeypatch):
    monkeypatch.setattr(scenes, "BOX", np.array([0.6, 0.02, 0.02]))
    assert turn_error(aligned(140), 140) < 2


def test_it_gives_the_inflated_mesh_its_true_back():
    back = SCENE.mesh().vertices
    caches = SCENE.cache(), aligned(160).cache
    alone, helped = (KDTree(inflate(c, SCENE.mask()).vertices).query(back)[0] for c in caches)
    assert helped.mean() < alone.mean() and helped.mean() < 0.015


def test_its_hue_reaches_no_conditioning_pixel():
    def tinted(change):  # these changes have no luminance
        return lambda image: (image[..., :1] // 4 + 80 + np.array(change)).astype(np.uint8)

    pictures = []
    for change in ([0, 0, 0], [45, -27, 21]):
        cache = aligned(160, paint=tinted(change)).cache
        cache = fuse(cache, SCENE.mask(), inflate(cache, SCENE.mask()))
        warp = render_warp(cache, SCENE.orbit(90, 170))
        ways = (Encoding(), "first"), (Encoding("depth", "depth", "paper"), "second")
        pictures.append([part for way, to in ways for part in compose(warp, way, buffer=to)])
    assert all(map(torch.equal, *pictures))


def test_the_same_view_is_remarked_on_and_another_object_is_rejected(monkeypatch):
    assert "adds little" in aligned(1).report()
    monkeypatch.setattr(scenes, "BALL", 0.7)
    with pytest.raises(InputError, match="REJECTED"):
        aligned(120, replace(SCENE, shape="ball"))
    with pytest.raises(InputError, match="mask is empty"):
        Crop.of(torch.zeros(9, 9, 3, dtype=torch.uint8), torch.zeros(9, 9), Size(28, 28))


def test_an_upright_clips_move_is_interpolated_and_copied_at_the_photos_scale():
    film = Scene(size=Size(90, 160))
    path = film.orbit(*np.linspace(0, 60, 13))

    def model(squares):
        assert squares.shape == (5, 518, 518, 3)
        lens = resize_intrinsics(path.intrinsics[::3], path.size, Size(294, 518))
        seen = replace(path[::3], intrinsics=crop_intrinsics(lens, -112, 0), size=Size(518, 518))
        depth, poses = filmed(film, seen).survey.depth, seen.poses.clone()
        poses[:, :3, 3] *= 7
        return Survey(7 * depth, depth * 0 + 2, poses, seen.intrinsics)

    footage = survey_clip(filmed(film, path).frames, model, 5)
    copied = footage.recording().fitted(film.cache(), film.size, 13, 24)
    assert (copied.poses - path.poses).abs().max() < 0.02
    assert torch.allclose(footage.path().intrinsics, path.intrinsics, atol=0.01)
