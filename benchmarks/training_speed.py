"""Times our trainer beside the authors', and extrapolates both to 1,000 steps on one clip.

    python benchmarks/training_speed.py --comfyui CHECKOUT --wah CHECKOUT

Both run on the same random weights. Theirs is not charged for rendering its warps; ours is.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import training_peer
from harness import DEVICE, PACK, Table, arguments, clock, hosted, peak, random_tensor
from helios_speed import our_model, wan_vae, write_lora
from PIL import Image

sys.path.append(str(PACK / "tests"))
from scenes import Scene, Size
from surveys import filmed

STEPS, TIMED, FRAMES = 1000, 7, 81


def their_step(peer, clip, prompt):
    """One turn of their loop, which encodes its window anew."""
    core, pipe, options = peer
    statistics, random = core.latent_stats(pipe, DEVICE), np.random.default_rng(0)
    weights = core.setup_visible_lora(pipe.transformer, options, "shared")[1]
    optimiser = torch.optim.AdamW(weights, 1e-4)

    def pictures(frames):
        return [Image.fromarray(each) for each in (frames * 255).byte().cpu().numpy()]

    def case():
        window = clip.draw(random)
        warp, masks = clip.history(window).warp.pictures(slice(None), DEVICE)
        return [pictures(each) for each in (clip.pictures(window.frames, DEVICE), warp, masks)]

    cases = [case() for _ in range(4)]

    def step():
        frames, warp, options.history_visibility_extra_mask_frames = cases.pop()
        with torch.no_grad():
            target = core.encode_video_latents(pipe, frames, options, DEVICE, *statistics)
            text, *photo, video = core.prepare_condition(
                pipe, frames[0], "", options, DEVICE, *statistics, warp, prompt
            )
            history = core.make_histories(pipe, *photo, options, DEVICE, video, "clip")
        optimiser.zero_grad()
        start = clock()
        core.flow_matching_loss(pipe, text, target, history, options, DEVICE)[0].backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        print(f"  of which the network: {clock() - start:.2f} s")

    return step


def preparation(examples, clip):
    """Seconds for STEPS windows: each part's time, by how often the cache misses it."""
    windows = [clip.draw(np.random.default_rng([42, step])) for step in range(STEPS)]
    parts = {"_target": windows[0], "_photo": 0, "_warp": windows[0]}
    with mock.patch.multiple(type(examples), **dict.fromkeys(parts, lambda *_: (0, 0))):
        dry = type(examples)(None, DEVICE)
        for window in windows:
            dry(clip, window)
    table, total = Table("preparation", 2), 0
    for name, given in parts.items():
        misses = getattr(dry, name[1:]).cache_info().misses
        table.time(
            f"{name[1:]}, {misses} times", lambda n=name, g=given: getattr(examples, n)(clip, g)
        )
        total += misses * table.seconds
    return total


def our_steps(trainer, recipe):
    """The mean seconds of a step after the first."""
    marks = []
    with tempfile.TemporaryDirectory() as scratch:
        timed = replace(trainer, on_step=lambda _: marks.append(clock()))
        timed(recipe, Path(scratch, "lora.safetensors"), Path(scratch))
    print(f"  steps {np.diff(marks[-TIMED - 1 :]).round(2)}, saving {clock() - marks[-1]:.1f} s")
    return np.diff(marks[-TIMED:]).mean()


def main():
    options = arguments(__doc__, "wah")
    pack, tiny = hosted(options.comfyui), options.tiny
    nodes, helios = pack("nodes.training"), pack("warphammer.models.helios.network")
    shape, size = (helios.Shape(2, 256, 96), (128, 64)) if tiny else (helios.Shape(), (640, 384))
    scene, vae_width = Scene(size=Size(*size), focal=0.9 * size[0]), 8 if tiny else 96
    clip = nodes.Clip(filmed(scene, scene.orbit(*np.linspace(0, 40, FRAMES))))
    print(nodes.Report.of(clip, DEVICE))
    dtype, prompt = torch.float32 if tiny else torch.bfloat16, torch.randn(1, 512, 4096)
    slots = pack("warphammer.models.layers").slots(helios.Helios(shape))
    state = {
        key: random_tensor(key, getattr(layer, part).shape, dtype) for key, layer, part in slots
    }
    table = Table(f"a clip of {FRAMES} x {size[0]}x{size[1]}", 3)
    peer = training_peer.trainer(options.wah, shape, state, vae_width, size)
    table.time("the authors' step", their_step(peer, clip, prompt.to(DEVICE)))
    del peer

    with tempfile.TemporaryDirectory() as scratch:
        model = our_model(
            pack, shape, state, write_lora(Path(scratch, "a.safetensors"), shape), "bf16"
        )
    with torch.inference_mode():
        codec, networks = nodes.wan.codec(wan_vae(vae_width)), nodes.networks
        prepared = preparation(pack("warphammer.training.examples").Examples(codec, DEVICE), clip)
        networks.load(model.patchers, 0)
        run = networks.compute(DEVICE, "bf16")
        trainer = nodes.Trainer(model.network, model.schedule, run, codec, [clip], [prompt[0]])
        roomy = replace(trainer, ready=lambda _: networks.spare(model.patchers[0]))
        for label, each in {
            "ours": roomy,
            "ours, every block recomputed": trainer,
        }.items():
            if DEVICE.type == "cuda":
                torch.cuda.empty_cache()
                torch.cuda.reset_peak_memory_stats()
            step = our_steps(each, nodes.Recipe(TIMED))
            total, theirs = prepared + STEPS * step, STEPS * table.seconds
            print(
                f"{label}: {step:.2f} s a step, {total / 60:.1f} min against {theirs / 60:.1f}, "
                f"{theirs / total:.2f}x, peak {peak():.1f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
