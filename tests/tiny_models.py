"""Small, fully random checkpoints with the official keys. They share no code with the library."""

import json
import zlib

import numpy as np
import torch
from safetensors.torch import save_file

TINY = {"blocks": 2, "width": 256, "hidden": 96, "text": 4096}
SCHEDULER = {"scheduler_type": "dmd", "use_dynamic_shifting": True, "time_shift_type": "linear"}


def draw(name, *shape):
    """Normal numbers that depend only on their name, in every NumPy."""
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    return torch.from_numpy(values).float()


def randomised(shapes):
    def fill(key, shape):
        if key.endswith("gamma") or (len(shape) == 1 and key.endswith("weight")):
            return 1 + 0.2 * draw(key, *shape)
        spread = 0.1 if key.endswith(("bias", "table")) else np.prod(shape[1:]) ** -0.5
        return spread * draw(key, *shape)

    return {key: fill(key, shape) for key, shape in shapes.items()}


def with_biases(layers):
    return {
        f"{name}.{part}": size
        for name, shape in layers.items()
        for part, size in (("weight", shape), ("bias", shape[:1]))
    }


def helios_shapes(blocks, width, hidden, text):
    layers = {
        "patch_embedding": (width, 16, 1, 2, 2),
        "patch_short": (width, 16, 1, 2, 2),
        "patch_mid": (width, 16, 2, 4, 4),
        "patch_long": (width, 16, 4, 8, 8),
        "condition_embedder.time_embedder.linear_1": (width, 256),
        "condition_embedder.time_embedder.linear_2": (width, width),
        "condition_embedder.time_proj": (6 * width, width),
        "condition_embedder.text_embedder.linear_1": (width, text),
        "condition_embedder.text_embedder.linear_2": (width, width),
        "proj_out": (64, width),
    }
    bare = {"norm_out.scale_shift_table": (1, 2, width)}
    for block in (f"blocks.{index}" for index in range(blocks)):
        layers[f"{block}.norm2"] = (width,)
        layers[f"{block}.ffn.net.0.proj"] = (hidden, width)
        layers[f"{block}.ffn.net.2"] = (width, hidden)
        bare[f"{block}.scale_shift_table"] = (1, 6, width)
        for attention in (f"{block}.attn1", f"{block}.attn2"):
            layers |= {f"{attention}.to_{to}": (width, width) for to in ("q", "k", "v", "out.0")}
            bare |= {f"{attention}.norm_{to}.weight": (width,) for to in "qk"}
    return with_biases(layers) | bare


def helios_weights():
    return randomised(helios_shapes(**TINY))


def lora_weights(rank=4):
    width, shapes = TINY["width"], {}
    for block in range(TINY["blocks"]):
        for to in ("q", "k", "v", "out.0"):
            name = f"blocks.{block}.attn1.to_{to}"
            shapes |= {
                f"{name}.lora_A.weight": (rank, width),
                f"{name}.lora_B.weight": (width, rank),
            }
    return {key: 0.5 * value for key, value in randomised(shapes).items()}


def vae_weights(base=8):
    """Wan 2.1's VAE, with ComfyUI's names. The real one has a base of 96."""
    layers, gains = {"conv1": (32, 32, 1, 1, 1), "conv2": (16, 16, 1, 1, 1)}, {}

    def conv(name, before, after, norm=None):
        layers[name] = (after, before, 3, 3, 3)
        if norm:
            gains[f"{norm}.gamma"] = (before, 1, 1, 1)

    def residual(name, before, after):
        conv(f"{name}.residual.2", before, after, f"{name}.residual.0")
        conv(f"{name}.residual.6", after, after, f"{name}.residual.3")
        if before != after:
            layers[f"{name}.shortcut"] = (after, before, 1, 1, 1)

    for side, stack, widths, each, ends in (
        ("encoder", "downsamples", (1, 2, 4, 4), 2, (3, 32)),
        ("decoder", "upsamples", (4, 4, 2, 1), 3, (16, 3)),
    ):
        now, index, up = base * widths[0], 0, side == "decoder"
        conv(f"{side}.conv1", ends[0], now)
        for level, width in enumerate(widths):
            for _ in range(each):
                residual(f"{side}.{stack}.{index}", now, base * width)
                now, index = base * width, index + 1
            if level < 3:
                name, index = f"{side}.{stack}.{index}", index + 1
                if level in ((0, 1) if up else (1, 2)):
                    layers[f"{name}.time_conv"] = (now * (1 + up), now, 3, 1, 1)
                layers[f"{name}.resample.1"] = (now // (1 + up), now, 3, 3)
                now //= 1 + up
        conv(f"{side}.head.2", now, ends[1], f"{side}.head.0")
        middle, width = f"{side}.middle", 4 * base
        for index in (0, 2):
            residual(f"{middle}.{index}", width, width)
        layers[f"{middle}.1.to_qkv"] = (3 * width, width, 1, 1)
        layers[f"{middle}.1.proj"] = (width, width, 1, 1)
        gains[f"{middle}.1.norm.gamma"] = (width, 1, 1)
    return randomised(with_biases(layers) | gains)


def write_folder(root, weights, scheduler=SCHEDULER, shards=3):
    """The official layout."""
    for folder in ("transformer", "scheduler"):
        (root / folder).mkdir(parents=True)
    names = [
        f"diffusion_pytorch_model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)
    ]
    places = {key: names[index % shards] for index, key in enumerate(weights)}
    for name in names:
        part = {key: value for key, value in weights.items() if places[key] == name}
        save_file(part, root / "transformer" / name)
    for name, content in {
        "transformer/diffusion_pytorch_model.safetensors.index.json": {"weight_map": places},
        "transformer/config.json": {"_class_name": "HeliosTransformer3DModel", "eps": 1e-6},
        "scheduler/scheduler_config.json": scheduler,
    }.items():
        (root / name).write_text(json.dumps(content))
    return root


def install(models):
    """The checkpoints that the templates name, under those names."""
    write_folder(models / "diffusers" / "Helios-Distilled", helios_weights())
    for name, weights in {
        "loras/visible_lora_state_step1000": lora_weights(),
        "vae/wan_2.1_vae": vae_weights(),
    }.items():
        (models / name).parent.mkdir(exist_ok=True)
        save_file(weights, models / f"{name}.safetensors")


def clip(frames=99, width=128, height=64):
    """A warp whose first frame is the photo, and masks that lie about the token threshold."""
    images = draw("warp", frames, 3, height // 8, width // 8) * 0.2 + 0.5
    images = torch.nn.functional.interpolate(images, (height, width), mode="bilinear")
    masks = draw("mask", frames, height // 4, width // 4) > 1 + 0.5 * draw("level", frames, 1, 1)
    masks = masks.repeat_interleave(4, 1).repeat_interleave(4, 2).float()
    masks[0] = 1
    return (images.clamp(0, 1).permute(0, 2, 3, 1) * 255).round() / 255, masks


def prompt(name, rows=9):
    return torch.nn.functional.pad(draw(name, rows, TINY["text"]), (0, 0, 0, 512 - rows))


def latent_statistics():
    return 0.3 * draw("mean", 16), 0.5 + 0.3 * draw("std", 16).abs()
