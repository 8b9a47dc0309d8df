import numpy as np
import pytest
import torch
from scenes import Scene
from scipy import ndimage

from warphammer.errors import InputError
from warphammer.geometry.cameras import Size
from warphammer.geometry.depth import single_channel, to_distance
from warphammer.geometry.lift import lift, lift_estimate
from warphammer.prior.fuse import fuse
from warphammer.render.warp import render_warp


def test_exact_depth_is_left_alone(scene):
    depth = scene.shoot().depth
    assert np.isclose(scene.cache().photo.depth, depth, rtol=1e-5).mean() > 0.999


def test_flying_pixels_are_removed_without_outlines(scene):
    shot = scene.shoot()
    sharp = np.where(shot.mask, 2, 5).astype("f")
    blurred = ndimage.gaussian_filter(sharp, 1.2)
    cache = scene.cache(blurred)

    def floating(depth):
        return int(((depth > 2.15) & (depth < 4.7)).sum())

    assert floating(blurred) > 500
    assert floating(cache.photo.depth) < 0.02 * floating(blurred)
    frame = render_warp(cache, scene.orbit(0)).photo
    assert (frame.depth > 0).all()
    np.testing.assert_array_equal(frame.colour[0], shot.image)


def test_a_mask_puts_a_strayed_depth_edge_back_on_the_outline(scene):
    mask = scene.shoot().mask
    shifted = ndimage.gaussian_filter(np.where(np.roll(mask, 2, 1), 2, 5).astype("f"), 1)
    depth = fuse(scene.cache(shifted), scene.mask()).photo.depth.numpy()
    assert depth[mask].max() < 2.2
    assert depth[~mask].min() > 4.5


def test_ground_near_the_horizon_is_not_mistaken_for_an_edge():
    rows = (np.arange(120) + 0.5 - 40)[:, None].repeat(160, 1)
    depth = torch.tensor(np.where(rows > 0, 150 * 0.2 / rows, np.inf)).float()
    lifted = lift(torch.zeros(120, 160, 3, dtype=torch.uint8), depth).photo.depth
    np.testing.assert_allclose(lifted[42:], depth[42:], rtol=1e-4)


@pytest.mark.parametrize("gap", [np.nan, np.inf, 0, -1])
def test_gaps_along_the_top_are_a_far_backdrop_and_specks_are_filled(scene, gap):
    shot = scene.shoot()
    depth = shot.depth.copy()
    depth[:20] = depth[130:132, 30:32] = gap
    cache = scene.cache(depth)
    assert cache.photo.depth[:20].isinf().all()
    np.testing.assert_allclose(
        cache.photo.depth[130:132, 30:32], shot.depth[130:132, 30:32], rtol=0.02
    )
    stepped = np.eye(4)
    stepped[0, 3] = 0.2
    frames = render_warp(cache, scene.path([np.eye(4), stepped])).photo
    assert frames.depth.isfinite().all()
    np.testing.assert_array_equal(frames.colour[0], shot.image)
    np.testing.assert_allclose(frames.colour[1, :15, 1:-1], shot.image[:15, 1:-1], atol=1)


def test_blue_sky_is_found_when_the_model_gave_it_a_distance(scene):
    shot = scene.shoot()
    image, depth = (
        torch.tensor(shot.image) // torch.tensor([1, 1, 3]).byte(),
        torch.tensor(shot.depth),
    )
    assert lift_estimate(image, depth).photo.depth.isfinite().all()
    image[:30] = torch.tensor([120, 170, 240])
    sky = lift_estimate(image, depth).photo.depth.isinf()
    assert sky[:29].all()
    assert not sky[31:].any()


@pytest.mark.parametrize("size", [Size(120, 80), Size(720, 480)])
def test_depth_of_another_size(scene, size):
    other = Scene(size=size, focal=230 * size.width / 240).shoot().depth
    assert np.isclose(scene.cache(other).photo.depth, scene.shoot().depth, rtol=0.01).mean() > 0.98


def test_depth_kinds():
    picture = torch.tensor([[1.0, 0.5], [0.75, 0.0]])
    np.testing.assert_allclose(to_distance(picture, "relative", 5), [[1, 3], [2, 5]])
    np.testing.assert_allclose(to_distance(picture, "inverse", 5), [[1, 1 / 0.6], [1.25, 5]], 1e-6)
    assert torch.equal(to_distance(picture, "metric"), picture)
    assert to_distance(torch.full((9, 9), 0.5), "inverse").isfinite().all()


def test_an_8_bit_map_loses_its_terraces():
    ramp = torch.linspace(1, 0, 200).expand(20, -1).T.flip(0) * 60
    inverse = 1 / to_distance(ramp.round(), "inverse")[10:-10, 0]
    assert inverse.diff().std() < 0.2 * inverse.diff().mean()


def test_unusable_depth_is_refused(scene):
    with pytest.raises(InputError, match="no usable values"):
        scene.cache(np.zeros((160, 240), "f"))
    with pytest.raises(InputError, match="on its side"):
        scene.cache(np.ones((240, 160), "f"))
    with pytest.raises(InputError, match="in colour"):
        single_channel(torch.tensor(scene.shoot().image))
