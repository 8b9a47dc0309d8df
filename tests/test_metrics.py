"""The metrics, on cases worked by hand and with the real DINOv2 and SAM 2.1."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scenes import Scene, iou
from scipy.spatial.transform import Rotation
from skimage import data
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from surveys import filmed
from torchvision.transforms.functional import gaussian_blur

from warphammer.cli import main
from warphammer.errors import InputError
from warphammer.files.cameras import save_cameras
from warphammer.files.clips import read_frames, save_video, save_warp
from warphammer.geometry.cameras import Size
from warphammer.metrics import poses
from warphammer.metrics.displacement import displacement_error
from warphammer.metrics.perceptual import Perceptual
from warphammer.metrics.pictures import likeness
from warphammer.metrics.score import Evidence, Scorer
from warphammer.metrics.tracking import Tracker
from warphammer.models.dino import Dino
from warphammer.models.sam import Sam
from warphammer.render.warp import render_warp
from warphammer.tensors import CPU, to_bytes

BOX = Scene("box", aside=0.1)


def turned(axes, *degrees):
    both = np.tile(np.eye(4), (2, 1, 1))
    both[1, :3, :3] = Rotation.from_euler(axes, [degrees], degrees=True).as_matrix()[0]
    return both


@pytest.mark.parametrize(
    ("found", "wanted", "euler", "geodesic"),
    [
        (turned("Y", 40), turned("Y", 40), 0, 0),
        (turned("YZ", 40, 30), turned("Y", 40), 0, 30),
        (turned("Y", 70), turned("Y", 40), 1 / 12, 30),
        (turned("YX", 40, 30), turned("Y", 40), 1 / 12, 30),
        (turned("Y", -175), turned("Y", 175), 1 / 36, 10),
    ],
)
def test_roll_is_free_yaw_and_pitch_are_not_and_angles_wrap(found, wanted, euler, geodesic):
    world = turned("XYZ", 11, 52, 93)[1]
    assert poses.euler_error(world @ found, wanted) == pytest.approx([0, euler], abs=1e-9)
    assert poses.rotation_error(world @ found, wanted) == pytest.approx([0, geodesic], abs=1e-6)


def test_translation_is_free_of_scale_but_not_of_direction():
    wanted = np.tile(np.eye(4), (3, 1, 1))
    assert poses.translation_error(wanted, wanted) is None
    found = wanted.copy()
    wanted[:, 0, 3] = 0, 1, 2
    for places, errors in (((0, 7, 14), [0, 0, 0]), ((0, -1, -2), [0, 0.5, 1])):
        found[:, 0, 3] = places
        assert poses.translation_error(found, wanted) == pytest.approx(errors)
    assert poses.swept(BOX.orbit(0, 100, 200, 300).poses.numpy()) == pytest.approx(
        [0, 100, 200, 300], abs=1e-3
    )


def test_displacement_by_hand():
    features, every = torch.eye(9).view(1, 3, 3, 9), torch.ones(1, 3, 3, dtype=torch.bool)
    top = every & (torch.arange(3) == 0)[:, None]
    assert displacement_error(features, 5 * features, every, every) == 0
    assert displacement_error(features, features, every, ~every) == 1
    # Three of nine patches match in place: coverage is 1 - 6 / 12.
    assert displacement_error(features, features, every, top) == pytest.approx(0.25)
    # The top row moves down by two cells, on a diagonal of 2 root 2.
    moved = displacement_error(features, features.flip(1), top, top.flip(1))
    assert moved == pytest.approx(0.5 / 2**0.5)


def test_psnr_and_ssim_equal_scikit_images():
    true = data.chelsea()[:120, :160] / 255
    made = (true + np.random.default_rng(0).normal(0, 0.05, true.shape)).clip(0, 1)
    mask = np.zeros((120, 160), bool)
    mask[20:90, 30:100] = True
    pictures = (torch.tensor(each).permute(2, 0, 1)[None].float() for each in (made, true))
    found = likeness(*pictures, {"a": torch.tensor(mask)[None]})
    options = {"gaussian_weights": True, "use_sample_covariance": False, "full": True}
    alike = structural_similarity(made, true, data_range=1, channel_axis=2, **options)[1]
    assert found["SSIM a"] == pytest.approx(alike[mask].mean(), abs=1e-4)
    assert found["PSNR a"] == pytest.approx(peak_signal_noise_ratio(true[mask], made[mask]))


@pytest.fixture(scope="module")
def scorer():
    return Scorer(CPU, Sam(), Dino())


def test_ssim_in_bands_is_that_of_the_whole(monkeypatch):
    made, true = torch.rand(2, 1, 3, 129, 20, generator=torch.manual_seed(0))
    region = {"all": torch.ones(1, 129, 20, dtype=torch.bool)}
    whole = likeness(made, (made + true) / 2, region)
    monkeypatch.setattr("warphammer.metrics.pictures.BAND_PIXELS", 1)
    torch.testing.assert_close(likeness(made, (made + true) / 2, region), whole)


def test_a_frozen_or_mirrored_video_is_clearly_worse_than_a_blurred_one(scorer):
    path = BOX.orbit(0, 40, 80)
    truth = filmed(BOX, path).frames
    masks = torch.tensor(np.array([BOX.shoot(path, n).mask for n in range(3)]))
    given = Evidence(truth, path.poses, path.poses, truth=truth, masks=masks)
    videos = {
        "blurred": gaussian_blur(truth.permute(0, 3, 1, 2), 5, 0.8).permute(0, 2, 3, 1),
        "frozen": truth[[0, 0, 0]],
        "mirrored": torch.cat([truth[:1], truth[1:].roll(-21, 2).flip(2)]),
    }
    errors = {
        name: scorer(replace(given, frames=frames)).series["E_disp"][1:].mean()
        for name, frames in videos.items()
    }
    assert min(errors["frozen"], errors["mirrored"]) > 1.5 * errors["blurred"], errors
    tracker = Tracker(scorer.sam, masks[0])
    for frame, mask in zip(truth, masks, strict=True):
        assert iou(tracker(frame.permute(2, 0, 1)[None])[0], mask) > 0.9


def test_the_command_scores_an_identical_video_zero(tmp_path, capsys):
    path = BOX.orbit(0, 30)
    for number, frame in zip((9, 10), to_bytes(filmed(BOX, path).frames), strict=True):
        Image.fromarray(frame.numpy()).save(tmp_path / f"frame{number}.png")
    files = tmp_path / "files"
    save_warp(render_warp(BOX.cache(), path), files / "warp.npz")
    save_cameras(path, files / "found.txt", "RealEstate10K")
    Image.fromarray(BOX.shoot().mask).save(files / "mask.png")
    options = {"warp": "warp.npz", "found": "found.txt", "mask": "mask.png", "plot": "plot.png"}
    words = [f"--{name}={files / file}" for name, file in options.items()]
    assert main(["score", str(tmp_path), f"--truth={tmp_path}", *words]) == 0
    means = json.loads(capsys.readouterr().out)
    assert max(means[name] for name in ("OrbErr", "E_disp", "RotErr", "TransErr")) < 1e-3
    assert means["SSIM object"] == pytest.approx(1) and means["PSNR warp"] > 28
    assert Image.open(files / "plot.png").height == 1000


def test_a_video_file_is_read_back_and_mistakes_are_named(tmp_path):
    frames = (30 + 200 * torch.eye(3)).byte()[:, None, None].expand(3, 32, 48, 3)
    save_video([frames], tmp_path / "a.mp4", Size.of(frames[0]), 24)
    assert (read_frames(tmp_path / "a.mp4") - frames.float()).abs().max() <= 3
    (tmp_path / "a.mp4").write_bytes(b"no video")
    for bad, cause in ((tmp_path / "a.mp4", "truncated"), (tmp_path, "no frames")):
        with pytest.raises(InputError, match=cause):
            read_frames(bad)
    with pytest.raises(InputError, match="3 frames and the true video 2"):
        Evidence(frames, BOX.orbit(0, 5, 10).poses, truth=frames[:2])
    with pytest.raises(InputError, match="nothing to compare"):
        Evidence(frames, BOX.orbit(0, 5, 10).poses)


def test_lpips_and_clip_f_on_random_networks(tmp_path, monkeypatch):
    from torchvision.models import AlexNet_Weights, alexnet
    from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

    torch.manual_seed(0)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (cached := tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    torch.save(alexnet().state_dict(), cached / AlexNet_Weights.DEFAULT.url.split("/")[-1])
    thin = CLIPVisionConfig(hidden_size=48, intermediate_size=8, num_hidden_layers=1)
    CLIPVisionModelWithProjection(thin).save_pretrained(tmp_path / "clip")
    true = filmed(BOX, BOX.orbit(0, 90)).frames.permute(0, 3, 1, 2)
    found = Perceptual(tmp_path / "clip")(true[[0, 0]], true, true[:, 0] > 0.6)
    assert found["LPIPS"][0] == 0 < found["LPIPS"][1]
    assert found["CLIP-F"][0] == pytest.approx(100) and found["CLIP-F"][1] < 99.9
