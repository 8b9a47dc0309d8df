"""Camera files: each round-trips, and reads as its own tool means it."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from scenes import Scene
from scipy.spatial.transform import Rotation

from warphammer.errors import InputError
from warphammer.files.cameras import WRITERS, read_cameras, save_cameras
from warphammer.files.clouds import save_colmap, save_ply

SCENE = Scene()
TEXT = {"RealEstate10K": "a.txt", "NeRF": "a.json", "COLMAP": "a/images.txt"}


def wander(seed, frames=12):
    random, poses = np.random.default_rng(seed), np.tile(np.eye(4), (frames, 1, 1))
    poses[1:, :3, :3] = Rotation.random(frames - 1, random_state=seed).as_matrix()
    poses[1:, :3, 3] = random.normal(size=(frames - 1, 3))
    path = SCENE.path(poses)
    lenses = path.intrinsics.clone()
    lenses[:, :2, :2] *= torch.linspace(1, 2, frames)[:, None, None]
    return replace(path, intrinsics=lenses, depth=SCENE.cache().photo.median_depth)


def saved(folder, form, path):
    save_cameras(path, file := folder / f"a{WRITERS[form][0]}", form)
    return file


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", WRITERS)
def test_round_trip(tmp_path, form, seed):
    path = wander(seed)
    found = read_cameras(saved(tmp_path, form, path))
    if form == "Warp-as-History":
        found = found.fitted(SCENE.cache(), path.size, len(path), 24)
    else:
        zoom = found.intrinsics[:, 0, 0] / found.intrinsics[0, 0, 0]
        assert (zoom - torch.linspace(1, 2, 12)).abs().max() < 1e-5
    assert (found.poses - path.poses).abs().max() < 1e-5


def test_each_format_means_one_step_right_two_up_and_three_ahead(tmp_path):
    """By hand, from each format's own conventions."""
    (tmp_path / "a.txt").write_text(
        "https://example.org/clip\n"
        "0 .5 .9 .5 .5 0 0 1 0 0 0 0 1 0 0 0 0 1 0\n"
        "1 .5 .9 .5 .5 0 0 1 0 0 -1 0 1 0 2 0 0 1 -3\n"
    )
    there = np.eye(4)
    there[:3, 3] = 1, 2, -3
    frames = [
        {"file_path": name, "transform_matrix": pose.tolist()}
        for name, pose in (("r_10", there), ("r_9", np.eye(4)))
    ]
    (tmp_path / "a.json").write_text(json.dumps({"camera_angle_x": 0.7, "frames": frames}))
    (tmp_path / "cameras.txt").write_text("1 SIMPLE_RADIAL 640 480 500 320 240 0.01\n")
    (tmp_path / "images.txt").write_text(
        "# a comment\n7 1 0 0 0 -1 2 -3 1 b.jpg\n1 2 -1\n8 1 0 0 0 0 0 0 1 a.jpg\n\n"
    )
    for name in ("a.txt", "a.json", "images.txt"):
        assert read_cameras(tmp_path / name).poses[1, :3, 3].tolist() == [1, -2, 3], name


@pytest.mark.parametrize("form", TEXT)
def test_text_as_people_save_it(tmp_path, form):
    clean = read_cameras(saved(tmp_path, form, wander(0))).poses
    file = tmp_path / TEXT[form]
    text = file.read_text()
    for content in (
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.rstrip().encode(),
        (text.replace(" ", "\t") + "\n\n").encode(),
    ):
        file.write_bytes(content)
        assert torch.equal(read_cameras(file).poses, clean)


@pytest.mark.parametrize("form", WRITERS)
def test_a_damaged_file_is_read_or_named_and_never_crashes(tmp_path, form):
    file, random = saved(tmp_path, form, wander(0)), np.random.default_rng(0)
    file = file / "images.txt" if file.is_dir() else file
    whole, refused = file.read_bytes(), 0
    for place in random.integers(len(whole), size=30):
        file.write_bytes(whole[:place] + random.bytes(3) + whole[place + 3 :] * (place % 2))
        try:
            assert read_cameras(file).poses.isfinite().all()
        except InputError as error:
            refused += file.name in str(error)
    assert refused > 10


def test_points_are_saved_upright_and_a_dataset_is_whole(tmp_path):
    save_ply(SCENE.cache(), tmp_path / "a.ply")
    cloud = trimesh.load(tmp_path / "a.ply")
    ball = cloud.vertices[cloud.colors[:, 0] > 165] * [1, -1, -1]
    assert np.median(np.linalg.norm(ball - SCENE.centre, axis=1)) == pytest.approx(0.35, abs=1e-3)
    path = SCENE.orbit(0, 30)
    save_colmap(torch.rand(2, 80, 120, 3), path, SCENE.cache(), tmp_path / "set")
    found = read_cameras(tmp_path / "set/sparse/0")
    assert torch.allclose(found.poses, path.poses, atol=1e-5)
    assert found.intrinsics[0, 0, 0] == SCENE.focal / 2
    assert [Image.open(each).size for each in (tmp_path / "set/images").iterdir()] == [
        (120, 80)
    ] * 2
