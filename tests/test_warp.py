from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scenes import Scene, iou, psnr
from scipy import ndimage

from warphammer.errors import InputError
from warphammer.geometry.cache import View
from warphammer.geometry.cameras import Size
from warphammer.geometry.lift import lift
from warphammer.prior.fuse import fuse
from warphammer.render import warp as warp_module
from warphammer.render.compose import compose, flatten, render_and_compose
from warphammer.render.draft import draft_video
from warphammer.render.warp import render_warp


@pytest.fixture(scope="module")
def fused(scene):
    return fuse(scene.cache(), scene.mask(), scene.mesh())


@pytest.mark.parametrize("swell", [1, 1.15, 0.85])
def test_the_first_and_last_frame_of_an_orbit_are_the_photo(scene, device, swell):
    mesh, centre = scene.mesh(), torch.tensor(scene.centre).float()
    mesh = replace(mesh, vertices=(mesh.vertices - centre) * swell + centre, colours=None)
    cache = fuse(scene.cache(), scene.mask(), mesh)
    flat = flatten(render_warp(cache, scene.orbit(0, 180, 360), device=device))
    for frame in (0, 2):
        np.testing.assert_array_equal(flat.colour[frame], scene.shoot().image)
        assert torch.equal(flat.object[frame], scene.mask())


@pytest.mark.parametrize("shape", ["ball", "box"])
def test_with_a_true_mesh_every_covered_pixel_is_true(shape, device):
    scene = Scene(shape)
    path = scene.orbit(20, -60, 100, 180)
    cache = fuse(scene.cache(), scene.mask(), scene.mesh())
    flat = flatten(render_warp(cache, path, device=device))
    for frame in range(len(path)):
        truth, depth = scene.shoot(path, frame), flat.depth[frame].numpy()
        right = np.abs(depth - truth.depth) < 0.01 * truth.depth
        assert iou(flat.object[frame], truth.mask) > 0.98
        assert right[depth > 0].mean() > 0.99
        assert psnr(flat.colour[frame].numpy()[right], truth.image[right]) > 35


def test_the_photo_wins_on_the_mesh_where_it_faces_the_camera(scene, fused):
    cache = replace(fused, mesh=replace(fused.mesh, colours=torch.zeros_like(fused.mesh.vertices)))
    flat = flatten(render_warp(cache, scene.orbit(15, 90, 180)))
    from_photo = [
        float((c[o][:, 0] > 0).float().mean())
        for c, o in zip(flat.colour, flat.object, strict=True)
    ]
    assert from_photo[0] > 0.8
    assert 0.2 < from_photo[1] < 0.5
    assert from_photo[2] < 0.05


def test_the_back_of_the_photo_is_never_drawn(scene, device):
    wall = scene.cache(np.full((160, 240), 2.2, "f"))
    level = Scene(pitch=0).orbit(60, 120, 180)
    covered = (render_warp(wall, level, device=device).photo.depth > 0).flatten(1).any(1)
    assert covered.tolist() == [True, False, False]


def test_without_a_mesh_the_background_does_not_shine_through_the_objects_side(scene):
    path = scene.orbit(35)
    truth = scene.shoot(path)

    def leaks(cache):
        return int((render_warp(cache, path).photo.depth[0].numpy() > truth.depth + 0.2).sum())

    assert leaks(fuse(scene.cache(), scene.mask())) < 0.2 * leaks(scene.cache())


@pytest.mark.parametrize("seed", range(6))
def test_no_cracks_when_the_camera_moves_in(scene, device, seed):
    random = np.random.default_rng(seed)
    bumps = ndimage.gaussian_filter(random.normal(size=(160, 240)), 4)
    pose = np.eye(4)
    pose[:3, 3] = [*random.uniform(-0.3, 0.3, 2), random.uniform(0.8, 1.6)]
    cache = scene.cache((2 + 0.4 * bumps).astype("f"))
    assert (render_warp(cache, scene.path([pose]), device=device).photo.depth > 0).all()


@pytest.mark.parametrize("size", [Size(101, 101), Size(97, 31), Size(500, 700)])
def test_any_size_shows_the_photos_central_crop(scene, device, size):
    cache = scene.cache()
    frame = render_warp(cache, scene.orbit(0).framed(size), device=device).photo
    width, height = np.array(size) / cache.photo.size.cover(size)
    box = np.clip([120 - width / 2, 80 - height / 2, 120 + width / 2, 80 + height / 2], 0, None)
    expected = Image.fromarray(scene.shoot().image).resize(size, Image.BICUBIC, tuple(box))
    assert (frame.depth > 0).all()
    assert psnr(frame.colour[0], expected) > 36


def test_a_photo_larger_than_the_depth_grid_keeps_all_its_detail():
    scene = Scene(size=Size(2700, 1800), focal=2600)
    image = torch.randint(256, (1800, 2700, 3), generator=torch.manual_seed(0)).byte()
    cache = lift(image, torch.tensor(Scene().shoot().depth), torch.tensor(scene.k))
    assert cache.photo.grid.pixels < 2_100_000
    assert torch.equal(render_warp(cache, scene.orbit(0)).photo.colour[0], image)


def test_bands_and_batches_change_nothing(scene, fused, monkeypatch):
    path = scene.orbit(10, 70, 130)
    whole = flatten(render_warp(fused, path))
    monkeypatch.setattr(warp_module, "GPU_PIXELS", 240 * 50)
    monkeypatch.setattr(warp_module, "CPU_PIXELS", 1)
    parts = flatten(render_warp(fused, path))
    assert torch.isclose(parts.depth, whole.depth, rtol=1e-3).float().mean() > 0.999


def test_one_pass_gives_what_two_do(scene, fused, device):
    path, done = scene.orbit(*range(0, 360, 30)), []
    warp, image, mask = render_and_compose(fused, path, device, on_frames=done.append)
    assert sum(done) == 12
    expected = compose(render_warp(fused, path, device=device))
    assert (image - expected[0]).abs().mean() < 1e-5
    assert torch.equal(mask, expected[1])
    assert torch.equal(compose(warp)[0].mul(255).round().byte(), flatten(warp).colour)


def test_a_second_view_fills_what_the_photo_missed(scene):
    path = scene.orbit(150)
    shot = scene.shoot(path)
    other = View(
        torch.tensor(shot.image), torch.tensor(shot.depth), path.intrinsics[0], path.poses[0]
    )
    cache = scene.cache()
    frame = render_warp(replace(cache, views=(cache.photo, other)), path).photo
    assert (frame.depth > 0).all()
    assert psnr(frame.colour[0], shot.image) > 35


def test_a_clip_too_big_for_memory_is_refused(scene):
    path = scene.orbit(*range(5000)).framed(Size(12000, 12000))
    with pytest.raises(InputError, match="GB of memory"):
        render_warp(scene.cache(), path)


def test_the_draft_fills_holes_smoothly_and_not_with_the_object(scene, fused, device):
    warp = render_warp(fused, scene.orbit(0, 45, 180))
    draft, flat = draft_video(warp, device).mul(255).round(), flatten(warp)
    holes = flat.depth == 0
    assert holes[2].float().mean() > 0.5
    assert torch.equal(draft[~holes], flat.colour[~holes].float())
    assert draft[holes].min() > 70
    assert draft[holes].max() < 160  # the room's range; the object's red is above 170
    assert draft.diff(dim=2).abs()[holes[..., 1:] & holes[..., :-1]].mean() < 1
