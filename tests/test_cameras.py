import numpy as np
import pytest
import torch
from scenes import Scene, degrees_between
from scipy.spatial.transform import Rotation

from warphammer.backbones import FORMATS
from warphammer.errors import InputError
from warphammer.geometry import paths
from warphammer.geometry.cameras import CameraPath, Size, intrinsics_from_fov, unproject
from warphammer.geometry.ground import find_ground
from warphammer.geometry.subject import find_subject
from warphammer.prior.fuse import fuse

MOVES = [
    paths.orbit(200, 25, 0.7),
    paths.spiral(),
    paths.dolly(),
    paths.dolly_zoom(),
    paths.truck(follow=True),
    paths.crane(),
    paths.pan(30, 10),
]


def seen(path, point):
    pixels = path.projections().numpy() @ [*point, 1]
    return pixels[:, :2] / pixels[:, 2:]


@pytest.fixture(scope="module")
def aside():
    scene = Scene(aside=0.4, pitch=30)
    return scene, fuse(scene.cache(), scene.mask(), scene.mesh())


@pytest.mark.parametrize("seed", range(10))
def test_lifted_points_project_to_their_pixel_centres(seed):
    random = np.random.default_rng(seed)
    size = Size(*random.integers(2, 40, 2).tolist())
    lens = intrinsics_from_fov(size, random.uniform(10, 150))
    lens[:2, 2] += torch.tensor(random.normal(size=2) * 5).float()
    depth = torch.tensor(random.uniform(0.1, 50, size[::-1])).float()
    pixels = (unproject(depth, lens) @ lens.T / depth[..., None]).numpy()
    x, y = np.meshgrid(np.arange(size.width) + 0.5, np.arange(size.height) + 0.5)
    np.testing.assert_allclose(pixels, np.dstack([x, y, np.ones_like(x)]), atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_another_size_crops_and_never_stretches(scene, seed):
    size = Size(*np.random.default_rng(seed).integers(16, 2000, 2).tolist())
    lens = scene.orbit(0).framed(size).intrinsics[0]
    scale = max(size.width / 240, size.height / 160)
    expected = [[230 * scale, 0, size.width / 2], [0, 230 * scale, size.height / 2], [0, 0, 1]]
    np.testing.assert_allclose(lens, expected, atol=1e-2)


@pytest.mark.parametrize(
    ("entry", "value", "cause"),
    [((0, 0), 1.2, "scales"), ((0, 0), -1, "mirrors"), ((1, 3), np.nan, "NaN"), ((3, 0), 1, "row")],
)
def test_a_pose_must_be_rigid(entry, value, cause):
    poses = torch.eye(4).repeat(3, 1, 1)
    poses[2][entry] = value
    with pytest.raises(InputError, match=f"pose 2 is not rigid.*{cause}"):
        CameraPath(poses, torch.eye(3).expand(3, 3, 3), Size(8, 8))


@pytest.mark.parametrize("seed", range(8))
def test_an_orbit_circles_the_object_level_with_the_floor(seed):
    random = np.random.default_rng(seed)
    scene = Scene("box", random.uniform(5, 65), random.uniform(-12, 12), random.uniform(-0.4, 0.4))
    cache = fuse(scene.cache(), scene.mask(), scene.mesh())
    path = paths.camera_path(cache, paths.orbit(170), 5)
    turn = Rotation.from_matrix(path.poses[-1, :3, :3].numpy()).as_rotvec(degrees=True)
    assert degrees_between(turn, scene.up) < 0.5
    assert np.linalg.norm(turn) == pytest.approx(170, abs=0.01)
    np.testing.assert_allclose(path.poses, scene.orbit(0, 42.5, 85, 127.5, 170).poses, atol=0.03)


def test_with_no_ground_the_cameras_up_is_used(scene):
    shot = scene.shoot()
    cache = fuse(scene.cache(np.where(shot.mask, shot.depth, 4).astype("f")), scene.mask())
    assert find_ground(cache.photo) is None
    assert find_subject(cache).up.tolist() == [0, -1, 0]


@pytest.mark.parametrize(("pitch", "level"), [(50, True), (70, False)])
def test_rough_depth_that_nearly_faces_the_camera_is_a_drawing_and_no_floor(pitch, level):
    scene = Scene("box", pitch)
    rough = scene.shoot().depth * (1 + 0.006 * np.sin(np.arange(240) / 4, dtype="f"))
    up = find_subject(fuse(scene.cache(rough), scene.mask())).up
    assert degrees_between(up, scene.up if level else np.array([0, -1, 0])) < 3


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("easing", paths.EASINGS)
def test_every_move_starts_at_the_photo_and_easing_keeps_its_end(aside, move, easing):
    _, cache = aside
    path, plain = (paths.camera_path(cache, move, 4, easing=e) for e in (easing, "linear"))
    np.testing.assert_allclose(path.poses[0], np.eye(4), atol=1e-6)
    np.testing.assert_allclose(path.intrinsics[0], cache.photo.intrinsics)
    np.testing.assert_allclose(path.poses[-1], plain.poses[-1], atol=1e-6)
    assert (easing == "linear") == torch.allclose(path.poses[1], plain.poses[1])


@pytest.mark.parametrize("move", MOVES[:6])
def test_moves_keep_the_subject_in_place(aside, move):
    scene, cache = aside
    pixels = seen(paths.camera_path(cache, move, 9), scene.centre)
    assert np.abs(pixels - pixels[0]).max() < 1


@pytest.mark.parametrize("move", MOVES)
def test_a_preset_does_not_depend_on_the_scenes_units(scene, move):
    small, large = (
        paths.camera_path(scene.cache(scene.shoot().depth * unit), move, 3).poses
        for unit in (1, 1000)
    )
    np.testing.assert_allclose(large[:, :3, 3] / 1000, small[:, :3, 3], atol=1e-3)
    np.testing.assert_allclose(large[:, :3, :3], small[:, :3, :3], atol=1e-3)


def test_moves_go_the_way_they_say(aside):
    scene, cache = aside
    distance = np.linalg.norm(scene.centre)

    def end(move):
        return paths.camera_path(cache, move, 2).poses[1].numpy()

    assert end(paths.orbit(30))[0, 3] > 0.5
    arm = end(paths.orbit(0, 20, 0.5))[:3, 3] - scene.centre
    assert np.linalg.norm(arm) == pytest.approx(distance / 2, rel=0.01)
    rise = degrees_between(-scene.centre, scene.up) - degrees_between(arm, scene.up)
    assert rise == pytest.approx(20, abs=0.3)
    np.testing.assert_allclose(end(paths.crane(0.5))[:3, 3], scene.up * distance / 2, atol=0.01)
    np.testing.assert_allclose(end(paths.truck(0.5))[:3, 3], [distance / 2, 0, 0], atol=0.01)
    sight = end(paths.pan(20, 10))[:3, 2]
    assert sight[0] > 0.3
    assert degrees_between(sight, scene.up) == pytest.approx(110, abs=0.3)


def test_a_dolly_zoom_keeps_the_subjects_size(aside):
    scene, cache = aside
    path = paths.camera_path(cache, paths.dolly_zoom(0.6), 5)
    heights = (seen(path, np.add(scene.centre, [0, 0.3, 0])) - seen(path, scene.centre))[:, 1]
    np.testing.assert_allclose(heights, heights[0], rtol=0.01)


def test_video_models_set_their_native_clip():
    assert FORMATS["GEN3C"].size_for(Size(600, 900)) == (1280, 704)
    assert FORMATS["Wan 480p"].size_for(Size(600, 900)) == (480, 832)
    assert FORMATS["draft"].size_for(Size(333, 201)) == (332, 200)
