import subprocess
import sys
import zipfile
from pathlib import Path

import av
import numpy as np
import pytest
import trimesh
from PIL import Image
from scenes import iou, psnr

from warphammer import job
from warphammer.cli import main

ROOT = Path(__file__).parents[1]
GIVEN = "photo.png --depth depth.npy --mask mask.png"


@pytest.fixture(autouse=True)
def folder(scene, tmp_path, monkeypatch):
    shot, mesh = scene.shoot(), scene.mesh()
    (place := tmp_path / "Größe 大").mkdir()
    monkeypatch.chdir(place)
    Image.fromarray(shot.image).save("photo.png")
    Image.fromarray(shot.mask).save("mask.png")
    np.save("depth.npy", shot.depth)
    np.savez("cameras.npz", camera_poses=scene.orbit(0, 30, 180).poses, intrinsics=scene.k)
    trimesh.Trimesh(mesh.vertices, mesh.faces).export("posed.ply")
    monkeypatch.setattr(job, "Sam", None)  # nothing here may need a model
    monkeypatch.setattr(job, "depth_models", None)


@pytest.mark.parametrize(
    ("arguments", "least", "most"),
    [
        (f"{GIVEN} --prior none", 0, 0.1),
        (GIVEN, 0.88, 1),
        (f"{GIVEN} --mesh posed.ply --posed", 0.99, 1),
        ("photo.png --depth depth.npy --mesh posed.ply --posed", 0.99, 1),
    ],
)
def test_warp_writes_the_documented_arrays(scene, arguments, least, most):
    assert main(f"warp {arguments} --cameras cameras.npz -o out.npz".split()) == 0
    out = np.load("out.npz")
    assert {name: (out[name].shape, out[name].dtype.name) for name in out} == {
        "rgb": ((3, 160, 240, 3), "uint8"),
        "valid": ((3, 160, 240), "bool"),
        "depth": ((3, 160, 240), "float32"),
        "object": ((3, 160, 240), "bool"),
        "camera_poses": ((3, 4, 4), "float32"),
        "intrinsics": ((3, 3), "float32"),
    }
    np.testing.assert_array_equal(out["rgb"][0], scene.shoot().image)
    np.testing.assert_array_equal(out["valid"], out["depth"] > 0)
    assert least <= iou(out["object"][2], scene.shoot(scene.orbit(180)).mask) <= most


@pytest.mark.parametrize("size", ["240x160", "241x161"])
def test_orbit_writes_a_video_that_starts_and_ends_at_the_photo(scene, size):
    assert main(f"orbit {GIVEN} --frames 9 --size {size} -o new/out.mp4".split()) == 0
    with av.open("new/out.mp4") as video:
        frames = [frame.to_image() for frame in video.decode(video=0)]
    assert [f"{f.width}x{f.height}" for f in frames] == [size] * 9
    likeness = [psnr(f.resize((240, 160)), scene.shoot().image) for f in frames]
    assert min(likeness[0], likeness[-1]) > 30 > likeness[4]


def test_an_8_bit_depth_image_is_scaled_to_a_posed_mesh(scene):
    inverse = 1 / scene.shoot().depth
    Image.fromarray(((inverse - inverse.min()) / np.ptp(inverse) * 255).astype("u1")).save("d.png")
    command = "warp photo.png --depth d.png --mesh posed.ply --posed --cameras cameras.npz -o o.npz"
    assert main(command.split()) == 0
    assert iou(np.load("o.npz")["object"][2], scene.shoot(scene.orbit(180)).mask) > 0.9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("photo.png --mask empty.png", "mask is empty"),
        ("cut.png", "truncated"),
        ("missing.png", "does not exist"),
        (f"{GIVEN} --cameras scaled.npz", "not rigid"),
        (f"{GIVEN} --cameras cameras.npz --fov 90", "--fov is 90"),
        (f"{GIVEN} --cameras normalised.npz", "in pixels"),
        ("photo.png --size 8000x8000 --frames 9000", "GB of memory"),
        ("photo.png --frames 0", "frames"),
        ("photo.png --depth dark.png --mask mask.png", "--depth-kind"),
    ],
)
@pytest.mark.parametrize("command", ["warp -o out.npz", "orbit -o out.mp4"])
def test_bad_input_is_named_and_the_old_output_survives(scene, capsys, command, arguments, cause):
    Image.new("L", (64, 64)).save("empty.png")
    Image.fromarray((scene.shoot().depth * 30).astype("u1")).save("dark.png")
    Path("cut.png").write_bytes(Path("photo.png").read_bytes()[:900])
    np.savez("scaled.npz", camera_poses=[np.eye(4), np.diag([2.0, 2, 2, 1])])
    np.savez("normalised.npz", camera_poses=[np.eye(4)], intrinsics=scene.k / [[240], [160], [1]])
    (output := Path(command.split()[-1])).write_text("old")
    assert main(f"{command} {arguments}".split()) == 1
    assert cause in capsys.readouterr().err
    assert output.read_text() == "old"


def test_the_wheel_holds_the_library_alone_and_runs_elsewhere(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        assert all(name.startswith("warphammer") for name in wheel.namelist())
        wheel.extractall()  # `python -m` looks in the current folder first
    command = f"-X importtime -m warphammer warp {GIVEN} --frames 2 -o out.npz".split()
    run = subprocess.run([sys.executable, *command], check=True, capture_output=True, text=True)
    assert np.load("out.npz")["rgb"].shape == (2, 160, 240, 3)
    assert Path("warphammer", "cli.py").exists()
    assert "transformers" not in run.stderr
