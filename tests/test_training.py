"""Training, against the authors' trainer: see fixtures/README.md."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny_models as tiny
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from scenes import Scene, psnr
from scipy.spatial.transform import Rotation
from surveys import filmed
from tiny_helios import build, write

from warphammer.errors import InputError
from warphammer.geometry.cameras import Size
from warphammer.models.helios.history import Given, PseudoHistory
from warphammer.models.helios.lora import branches
from warphammer.tensors import CPU
from warphammer.training.backward import Learning
from warphammer.training.loss import Example, flow_loss
from warphammer.training.report import Report
from warphammer.training.trainer import Recipe, Trainer
from warphammer.training.windows import THRESHOLD, Clip

TRUTH = load_file(Path(__file__).with_name("fixtures") / "training.safetensors")
SCENE = Scene(size=Size(128, 64), focal=110)
SHORT = Recipe(steps=4, rank=2, learning_rate=0.01)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("helios"))


@pytest.fixture(scope="module")
def clip():
    return Clip(filmed(SCENE, SCENE.orbit(*np.linspace(0, 25, 50))))


@pytest.fixture
def trainer(folder, clip):
    parts = build(folder)
    prompts = [tiny.prompt("triggered")]
    return Trainer(parts.network, parts.schedule, parts.run, parts.codec, [clip], prompts)


@pytest.mark.parametrize(("seed", "recomputed"), [(7, 0), (8, 2)])
def test_loss_and_gradients_equal_the_authors(folder, device, seed, recomputed):
    parts, ((target, *latents), masks) = build(folder, device), tiny.training_latents()
    network, lora = parts.network, parts.loras[0].lora.requires_grad_()
    history = PseudoHistory(Given(torch.ones(33, 64, 128, 3), masks), threshold=THRESHOLD)
    example = Example(history, F.avg_pool2d(target, 4), *latents, history.chunk(0, CPU)[1])
    run = Learning(
        device,
        torch.float32,
        branches=branches(network, parts.loras),
        recomputed=list(network.blocks)[:recomputed],
    )
    text, generator = network.read(run, tiny.prompt("triggered")), torch.manual_seed(seed)
    loss = flow_loss(network, run, parts.schedule, example, text, generator)
    loss.backward()
    pairs = {name: pair for name, *pair in zip(lora.names, lora.downs, lora.ups, strict=True)}
    names = [key.removesuffix(".lora_A.weight") for key in tiny.lora_weights()][::2]
    gradients = torch.cat([each.weight.grad.flatten() for name in names for each in pairs[name]])
    truth = TRUTH[f"gradients.{seed}"]
    assert abs(loss.item() - TRUTH[f"loss.{seed}"].item()) < 1e-5
    assert (gradients.cpu()[::3] - truth).abs().max() < 1e-5 < 1e-3 < truth.abs().max()


def test_only_the_lora_changes_and_a_resumed_run_is_the_same(trainer, tmp_path):
    before = {key: each.clone() for key, each in trainer.network.state_dict().items()}
    losses = trainer(SHORT, tmp_path / "whole.safetensors", tmp_path)
    assert all(torch.equal(each, before[key]) for key, each in trainer.network.state_dict().items())

    def cancel(_):
        if next(calls) == SHORT.steps + 1:  # after the second step
            raise KeyboardInterrupt

    calls, target = iter(range(99)), tmp_path / "resumed.safetensors"
    with pytest.raises(KeyboardInterrupt):
        replace(trainer, on_step=cancel)(SHORT, target, tmp_path / "waiting")
    (checkpoint,) = (tmp_path / "waiting").iterdir()
    assert len(load_file(checkpoint)["losses"]) == 2 and not target.exists()
    assert trainer(SHORT, target, tmp_path / "waiting") == losses
    assert target.read_bytes() == (tmp_path / "whole.safetensors").read_bytes()
    assert not checkpoint.exists()
    assert all(each.abs().max() > 0 for each in load_file(target).values())


def test_a_nan_or_a_taken_name_writes_nothing(trainer, tmp_path):
    target = tmp_path / "mine.safetensors"
    with pytest.raises(InputError, match="NaN at step 1"):
        replace(trainer, prompts=[trainer.prompts[0] * torch.nan])(SHORT, target, tmp_path)
    assert not list(tmp_path.iterdir())
    target.write_bytes(b"precious")
    with pytest.raises(InputError, match="never overwritten"):
        trainer(SHORT, target, tmp_path)
    assert target.read_bytes() == b"precious"


def test_a_windows_warp_agrees_with_its_true_frames(clip):
    windows = [clip.draw(np.random.default_rng(seed)) for seed in range(200)]
    assert all(0 <= frame < 50 for each in windows for frame in (*each.frames, *each.keys))
    assert 70 < sum(each.keys == (each.start,) for each in windows) < 130
    for window in windows[:4]:
        images, masks = clip.history(window).warp.pictures(slice(None), CPU)
        seen = masks > 0.5
        assert seen.float().mean() > 0.7
        assert psnr(images[seen] * 255, clip.pictures(window.frames, CPU)[seen] * 255) > 28


def test_the_report_tells_a_travelling_shot_from_a_tripods(clip):
    report = Report.of(clip, CPU)
    assert report.rotation == pytest.approx(16 * 25 / 49, rel=1e-3)
    assert "Warning" not in str(report)
    poses = np.tile(np.eye(4), (33, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(np.outer(range(33), [0, 0.01, 0])).as_matrix()
    assert "tripod" in str(Report.of(Clip(filmed(SCENE, SCENE.path(poses))), CPU))


def test_a_short_clip_is_refused_and_an_upright_one_trains_upright(trainer, tmp_path):
    with pytest.raises(InputError, match="32 frames"):
        Clip(filmed(SCENE, SCENE.orbit(*range(32))))
    phone = Scene(size=Size(72, 130), focal=110)
    upright = Clip(filmed(phone, phone.orbit(*np.linspace(0, 20, 33))))
    assert upright.size == (64, 128) and "upright" in str(Report.of(upright, CPU))
    losses = replace(trainer, clips=[upright])(SHORT, tmp_path / "a.safetensors", tmp_path)
    assert np.isfinite(losses).all()
