"""Helios against the authors' pipeline and diffusers: see fixtures/README.md."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors
import tiny_models as tiny
import torch
from safetensors.torch import load_file
from tiny_helios import build, write

from warphammer.errors import InputError
from warphammer.geometry.cameras import Size
from warphammer.models.helios.history import (
    TARGET_TIMES,
    Given,
    PseudoHistory,
    fitting_size,
    plain_groups,
)
from warphammer.models.helios.lora import branches
from warphammer.models.helios.sampler import Prompt, Recipe
from warphammer.models.helios.schedule import Schedule
from warphammer.models.helios.tokens import Group
from warphammer.tensors import CPU

FIXTURE = Path(__file__).with_name("fixtures") / "helios.safetensors"
TRUTH = load_file(FIXTURE)
PROMPT = Prompt(tiny.prompt("plain"), tiny.prompt("triggered"))
IMAGES, MASKS = tiny.clip()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("helios"))


@pytest.fixture(scope="module")
def sampler(folder):
    return build(folder)


def sample(sampler, frames=33, double_first=True, masks=MASKS, **switches):
    history = PseudoHistory(Given(IMAGES[:frames], masks[:frames], fill=False), **switches)
    return sampler(IMAGES[0], PROMPT, Recipe(frames, 7, double_first=double_first), history)


def error(latents, name):
    ours = latents.flatten()[::7]
    return (ours - TRUTH[name][: len(ours)]).abs().max()


def test_three_chunks_with_a_lora_equal_the_authors(folder, device):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        frames, latents = sample(build(folder, device), 99)
    assert error(latents, "recipe") < 1e-4
    assert (frames.flatten()[::401] - TRUTH["recipe.frames"]).abs().max() < 1e-4


@pytest.mark.parametrize(
    ("name", "frames", "switch"),
    [
        ("no_align", 33, {"align": False}),
        ("no_drop", 66, {"drop": False}),
        ("efficient", 66, {"efficient": True}),
    ],
)
def test_the_switches_equal_the_authors(sampler, name, frames, switch):
    assert error(sample(sampler, frames, **switch)[1], name) < 1e-4


@pytest.mark.parametrize("fault", [{"align": False}, {"threshold": 0.5}, {"threshold": 0.05}])
def test_the_fixture_catches_a_wrong_alignment_or_threshold(sampler, fault):
    assert error(sample(sampler, **fault)[1], "recipe") > 1e-2


def test_zero_shot_and_plain_video_equal_the_authors(sampler):
    bare = replace(sampler, loras=())
    assert error(sample(bare, double_first=False)[1], "zero_shot") < 1e-4
    latents = bare(IMAGES[0], Prompt(PROMPT.plain), Recipe(33, 7))[1]
    # Their fork overwrites latent 0 even without a warp; Helios itself does not.
    later = (torch.arange(9) > 0)[:, None, None].expand_as(latents).flatten()[::7]
    assert (latents.flatten()[::7] - TRUTH["plain"])[later].abs().max() < 1e-4


def flow(sampler, loras=()):
    run = replace(sampler.run, branches=branches(sampler.network, loras))
    window = tiny.draw("window", 1, 16, 20, 8, 16)[0].to(run.device)
    target = tiny.draw("target", 1, 16, 9, 4, 8)[0].to(run.device)
    history = sampler.network.embed(run, plain_groups(window[:, :1], window[:, 1:]))
    text = sampler.network.read(run, PROMPT.plain)
    group = Group("patch_embedding", target, TARGET_TIMES)
    return sampler.network(run, group, 607, history, text).cpu()


def test_the_transformer_equals_diffusers(sampler):
    assert (flow(sampler) - TRUTH["diffusers"]).abs().max() < 1e-5


@pytest.mark.parametrize(
    ("storage", "narrow", "limit"),
    [("bf16", False, 0.015), ("fp8", False, 0.05), ("fp8", True, 0.07)],
)
@torch.no_grad()
def test_lower_precisions_stay_close(folder, sampler, device, storage, narrow, limit):
    if narrow and device.type == "cuda" and torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("this card cannot multiply fp8")
    low = build(folder, device, storage, torch.bfloat16, narrow=narrow)
    exact = flow(sampler, sampler.loras * 4)
    assert (flow(low, low.loras * 4) - exact).norm() < limit * exact.norm()
    assert (flow(low) - exact).norm() > 2 * limit * exact.norm()


def test_gradients_reach_the_lora_and_equal_finite_differences(folder):
    sampler = build(folder)
    weight = sampler.loras[0].lora.downs[0].weight.requires_grad_()

    def loss():
        return flow(sampler, sampler.loras).double().square().sum()

    loss().backward()
    step = 0.01 * weight.grad / weight.grad.norm()
    with torch.no_grad():
        weight += step
        above = loss()
        weight -= 2 * step
        slope = (above - loss()) / 0.02
    assert float(slope) == pytest.approx(float(weight.grad.norm()), rel=0.01)


def test_the_schedule_obeys_its_config():
    with safetensors.safe_open(FIXTURE, "pt") as file:
        configs = json.loads(file.metadata()["schedules"])
    for index, config in enumerate(configs):
        schedule = Schedule.from_config(config)
        ours = [schedule.levels(stage, 4, n) for stage, n in enumerate((540, 540, 2160))]
        torch.testing.assert_close(torch.tensor(ours).double(), TRUTH[f"schedule.{index}"])


def test_loras_stack_scale_and_keep_to_their_stages(sampler):
    (lora,) = sampler.loras
    before = {key: value.clone() for key, value in sampler.network.state_dict().items()}
    halves = [replace(lora, strength=0.25), replace(lora, strength=0.75)]
    assert error(sample(replace(sampler, loras=halves))[1], "recipe") < 1e-4
    seen = []
    for all_stages in (False, True):
        loras = [replace(lora, all_stages=all_stages)]
        sample(replace(sampler, loras=loras, on_step=seen.append))
    assert [torch.equal(a, b) for a, b in zip(seen, seen[12:], strict=False)] == [1] * 4 + [0] * 8
    torch.testing.assert_close(sampler.network.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("frames", [1, 6, 34])
def test_any_length_works(sampler, frames):
    video, latents = sample(sampler, frames, double_first=False)
    assert video.shape == (frames, 64, 128, 3)
    assert len(latents) == 1 + frames // 34
    assert 0 <= video.min() < video.max() <= 1


def test_a_wholly_invisible_chunk_takes_nothing_from_its_warp(sampler):
    masks = MASKS * (torch.arange(99) < 33)[:, None, None]
    other = torch.cat([IMAGES[:33], IMAGES[33:66].flip(2)])
    history = PseudoHistory(Given(other, masks[:66], fill=False))
    frames = sampler(IMAGES[0], PROMPT, Recipe(66, 7), history)[0]
    assert torch.equal(frames, sample(sampler, 66, masks=masks)[0])


@pytest.mark.parametrize(
    ("size", "fitted"),
    [((640, 384),) * 2, ((384, 640),) * 2, ((1920, 1080), (640, 384)), ((481, 833), (384, 640))],
)
def test_sizes_become_multiples_of_64(size, fitted):
    assert fitting_size(Size(*size)) == fitted


def test_another_packs_warp_is_cropped_filled_and_previewed():
    images, masks = torch.full((6, 100, 250, 3), 0.2), torch.ones(6, 50, 125)
    images[:, 25:75, 100:150], masks[1:, :, :25] = 0.8, 0  # a square, and a hole on the left
    history = PseudoHistory(Given(images, masks))
    pictures, visible = history.chunk(0, CPU)
    square = pictures[5, ..., 0] > 0.5
    assert pictures.shape == (33, 320, 768, 3)
    assert int(square.any(0).sum()) == pytest.approx(int(square.any(1).sum()), abs=2)
    assert pictures[5, 0, 0, 0] == pytest.approx(0.26)
    assert visible.flatten(1).amax(1).tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 0]
    (preview,) = history.previews(CPU)
    red = preview[..., 0] > preview[..., 1] + 0.3
    assert red.float().mean((1, 2)).tolist() == pytest.approx([0, 0.17, 0.17], abs=0.02)


def test_mistakes_are_named_before_any_work(sampler):
    idle, history = replace(sampler, codec=None), PseudoHistory(Given(IMAGES, MASKS))
    for cause, arguments in {
        "Wan's text encoder": (Prompt(torch.zeros(77, 768)), Recipe()),
        "Helios Prompt": (Prompt(PROMPT.plain), Recipe(), history),
        "the warp has 99": (PROMPT, Recipe(100), history),
        "only grow a warp from Render Warp": (PROMPT, Recipe(), history, print),
    }.items():
        with pytest.raises(InputError, match=cause):
            idle(IMAGES[0], *arguments)
    with pytest.raises(InputError, match="Invert Mask"):
        Given(IMAGES, torch.zeros(1, 64, 64))
    with pytest.raises(InputError, match="99 images but 5 masks"):
        Given(IMAGES, MASKS[:5])
