"""Small, fully random checkpoints with the official keys. They share no code with the library."""

import io
import json
import warnings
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


def gen3c_shapes(blocks, width):
    shapes = {
        "x_embedder.proj.1": (width, 328),
        "t_embedder.1.linear_1": (width, width),
        "t_embedder.1.linear_2": (3 * width, width),
        "affline_norm": (width,),
        "final_layer.linear": (64, width),
        "final_layer.adaLN_modulation.1": (256, width),
        "final_layer.adaLN_modulation.2": (2 * width, 256),
    }
    for block, part in np.ndindex(blocks, 3):
        own = {"adaLN_modulation.1": (256, width), "adaLN_modulation.2": (3 * width, 256)}
        if part == 2:
            own |= {"block.layer1": (4 * width, width), "block.layer2": (width, 4 * width)}
        else:
            own |= {f"block.attn.to_{to}.0": (width, width) for to in ("q", "out")}
            own |= {f"block.attn.to_{to}.0": (width, 1024 if part else width) for to in "kv"}
            own |= {f"block.attn.to_{to}.1": (128,) for to in "qk"}
        shapes |= {f"blocks.block{block}.blocks.{part}.{key}": size for key, size in own.items()}
    places = {"h": 120, "w": 120, "t": 128}
    return {f"{key}.weight": size for key, size in shapes.items()} | {
        f"extra_pos_embedder.pos_emb_{axis}": (rows, width) for axis, rows in places.items()
    }


def gen3c_weights():
    """Exact in bfloat16, so that loading rounds nothing."""
    return {
        key: value.bfloat16().float() for key, value in randomised(gen3c_shapes(2, 256)).items()
    }


def tokenizer_weights():
    """Cosmos CV8x8x8, which has one size."""
    layers = {}

    def conv(name, before, after, kernel=(1, 1, 1)):
        layers[f"{name}.conv3d"] = (after, before, *kernel)

    def pair(name, before, after, norm=None):
        conv(f"{name}.0", before, after, (1, 3, 3))
        conv(f"{name}.1", after, after, (3, 1, 1))
        layers.update({f"{norm}.norm": (before,)} if norm else {})

    def residual(name, before, after):
        pair(f"{name}.conv1", before, after, f"{name}.norm1")
        pair(f"{name}.conv2", after, after, f"{name}.norm2")
        if before != after:
            conv(f"{name}.nin_shortcut", before, after)

    for side, way, levels, each, ends in (
        ("encoder", "down", (0, 1, 2), 2, (192, 128, 16)),
        ("decoder", "up", (2, 1, 0), 3, (16, 512, 192)),
    ):
        pair(f"{side}.conv_in", ends[0], now := ends[1])
        for level in levels:
            for index in range(each):
                residual(f"{side}.{way}.{level}.block.{index}", now, now := 512 if level else 256)
            if level == (way == "up"):
                kernels = [(1, 3, 3), (3, 1, 1)][:: 1 if way == "down" else -1]
                for index, kernel in enumerate([*kernels, (1, 1, 1)], 1):
                    conv(f"{side}.{way}.{level}.{way}sample.conv{index}", now, now, kernel)
        pair(f"{side}.conv_out", now, ends[2], f"{side}.norm_out")
        for index in (0, 1):
            residual(f"{side}.mid.block_{index + 1}", 512, 512)
            layers[f"{side}.mid.attn_1.{index}.norm.norm"] = (512,)
            for name in ("q", "k", "v", "proj_out"):
                conv(f"{side}.mid.attn_1.{index}.{name}", 512, 512)
    conv("quant_conv", 16, 16)
    conv("post_quant_conv", 16, 16)
    return {key: value.bfloat16() for key, value in randomised(with_biases(layers)).items()}


def tokenizer_statistics():
    return 0.3 * draw("cosmos mean", 16 * 32), 0.5 + 0.3 * draw("cosmos std", 16 * 32).abs()


def write_tokenizer(folder):
    """The official files: two TorchScript modules and a pair of statistics."""
    folder.mkdir(parents=True)
    halves = {"encoder": torch.nn.Module(), "decoder": torch.nn.Module()}
    for key, value in tokenizer_weights().items():
        module = halves["encoder" if key.startswith(("encoder", "quant")) else "decoder"]
        for name in key.split(".")[:-1]:
            if not hasattr(module, name):
                module.add_module(name, torch.nn.Module())
            module = getattr(module, name)
        module.register_parameter(key.split(".")[-1], torch.nn.Parameter(value))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch has withdrawn TorchScript from its public API
        for name, module in halves.items():
            torch.jit._script.script(module)._c.save(str(folder / f"{name}.jit"))
    torch.save(tokenizer_statistics(), folder / "mean_std.pt")


def gen3c_layers():
    """A warp's photo layer and auxiliary layer, 17 frames of 48x32."""
    images, masks = clip(17, 48, 32)
    aux = (draw("aux", 17, 32, 48) > 0.5) * (1 + draw("aux depth", 17, 32, 48).abs())
    colours = (images * masks[..., None] * 255).round().byte()
    return {
        "photo": {"colour": colours, "depth": masks, "object": masks < 0},
        "aux": {"colour": (images.flip(1)[..., :1] * 255).round().byte(), "depth": aux},
    }


def vace_weights(width=128):
    layers = {
        "patch_embedding": (width, 16, 1, 2, 2),
        "vace_patch_embedding": (width, 96, 1, 2, 2),
        "text_embedding.0": (width, 4096),
        "time_embedding.0": (width, 256),
        "time_projection.1": (6 * width, width),
        "head.head": (64, width),
    }
    square = ["text_embedding.2", "time_embedding.2"]
    square += ["vace_blocks.0.before_proj", "vace_blocks.0.after_proj"]
    bare = {"head.modulation": (1, 2, width)}
    for block in ("blocks.0", "vace_blocks.0"):
        layers[f"{block}.norm3"], bare[f"{block}.modulation"] = (width,), (1, 6, width)
        square += [f"{block}.ffn.0", f"{block}.ffn.2"]
        for attention in (f"{block}.self_attn", f"{block}.cross_attn"):
            square += [f"{attention}.{name}" for name in "qkvo"]
            bare |= {f"{attention}.norm_{name}.weight": (width,) for name in "qk"}
    return randomised(with_biases(layers | dict.fromkeys(square, (width, width))) | bare)


def install(models):
    """The checkpoints that the templates name, under those names."""
    write_folder(models / "diffusers" / "Helios-Distilled", helios_weights())
    write_tokenizer(models / "vae" / "Cosmos-Tokenize1-CV8x8x8-720p")
    leftovers = {"logvar.1.weight": torch.ones(1, 128), "net.pos_embedder.seq": torch.ones(128)}
    leftovers["net.affline_norm._extra_state"] = io.BytesIO(b"not a tensor")
    network = {f"net.{key}": value for key, value in gen3c_weights().items()}
    (models / "diffusion_models").mkdir()
    torch.save({"model": network | leftovers}, models / "diffusion_models" / "model.pt")
    for name, weights in {
        "diffusion_models/wan2.1_vace_1.3B_fp16": vace_weights(),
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


def training_latents():
    """A window's target, first, still and warp latents, and masks about the training threshold."""
    shapes = {"target": 9, "first": 1, "still": 1, "warp": 9}
    masks = draw("training mask", 33, 8, 16).repeat_interleave(8, 1).repeat_interleave(8, 2) > 0.2
    return [draw(f"training {name}", 16, n, 8, 16) for name, n in shapes.items()], masks.float()
