"""Small, fully random SAM 3D and VGGT checkpoints. They share no code with the library."""

import numpy as np
import torch
from safetensors.torch import save_file
from tiny_models import draw, randomised, with_biases

POSE = "6drotation_normalized"
TINY_SAM = {
    "width": 64,
    "depth": 2,
    "thin": 16,
    "dense": (16, 8, 4),
    "mesh": (256, 2),
    "gated": 256,
}
REAL_SAM = {
    "width": 1024,
    "depth": 24,
    "thin": 128,
    "dense": (512, 128, 32),
    "mesh": (768, 12),
    "gated": 2816,
}
TINY_VGGT = {"width": 64, "depth": 2, "levels": (8, 16, 32, 32), "features": 16}
REAL_VGGT = {"width": 1024, "depth": 24, "levels": (256, 512, 1024, 1024), "features": 256}
FLOW, CONDITION = "generator.reverse_fn.backbone.", "condition_embedder."


def under(prefix, shapes):
    return {prefix + key: value for key, value in shapes.items()}


def blocks(name, count, width, ratio=4, scaled=True, normed=False):
    layers = {"norm1": (width,), "attn.qkv": (3 * width, width), "attn.proj": (width, width)}
    layers |= {
        "norm2": (width,),
        "mlp.fc1": (ratio * width, width),
        "mlp.fc2": (width, ratio * width),
    }
    layers |= {f"attn.{each}_norm": (64,) for each in "qk" * normed}
    one = with_biases(layers) | {f"ls{n}.gamma": (width,) for n in "12" * scaled}
    return {f"{name}.{index}.{key}": size for index in range(count) for key, size in one.items()}


def dino_shapes(width, depth):
    tokens = {"cls_token": 1, "pos_embed": 1370, "register_tokens": 4}
    shapes = {name: (1, rows, width) for name, rows in tokens.items()} | {"mask_token": (1, width)}
    shapes |= with_biases({"patch_embed.proj": (width, 3, 14, 14), "norm": (width,)})
    return shapes | blocks("blocks", depth, width)


def embedder_shapes(width, depth, gated, points):
    shapes, half = {"idx_emb": (3, width)}, width // 2
    for index, inputs in enumerate((width, width, half)[: 2 + points]):
        shapes |= with_biases({f"projection_nets.{index}.0": (inputs,)})
        for n, size in enumerate(((gated, inputs), (width, gated), (gated, inputs)), 1):
            shapes[f"projection_nets.{index}.1.w{n}.weight"] = size
        if index < 2:
            shapes |= under(f"module_list.{index}.backbone.", dino_shapes(width, depth))
    own = {"invalid_xyz_token": (half,), "pos_embed": (1, half, 32, 32), "cls_token": (1, 1, half)}
    own |= {"pos_embed_window": (1, 65, half)} | with_biases({"point_proj": (half, 3)})
    own |= blocks("blocks", 1, half, 2, scaled=False)
    return shapes | (under("module_list.2.", own) if points else {})


def flow_shapes(width, depth, streams, codes):
    layers, bare = {}, {}
    for code in codes:
        layers |= {f"{code}_embedder.mlp.0": (width, 256), f"{code}_embedder.mlp.2": (width, width)}
    for block in (f"blocks.{index}" for index in range(depth)):
        layers[f"{block}.adaLN_modulation.1"] = (6 * width, width)
        for s in streams:
            outputs = {f"self_attn.to_qkv{s}": 3, f"self_attn.to_out{s}": 1, f"mlp{s}.mlp.0": 4}
            outputs |= {f"cross_attn{s}.to_{to}": 1 + (to == "kv") for to in ("q", "kv", "out")}
            layers |= {f"{block}.{name}": (n * width, width) for name, n in outputs.items()}
            layers |= {f"{block}.norm2{s}": (width,), f"{block}.mlp{s}.mlp.2": (width, 4 * width)}
            bare |= {f"{block}.self_attn.{n}_rms_norm{s}.gamma": (width // 64, 64) for n in "qk"}
    return with_biases(layers) | bare


def sam3d_shapes(width, depth, thin, dense, mesh, gated):
    """For each file."""
    first = flow_shapes(width, depth, (".shape", f".{POSE}"), "td")
    for name, n in {
        "shape": 8,
        POSE: 6,
        "translation": 3,
        "scale": 3,
        "translation_scale": 1,
    }.items():
        own = with_biases({"input_layer": (width, n), "out_layer": (n, width)})
        own["pos_emb"] = (4096 if name == "shape" else 1, width)
        first |= under(f"latent_mapping.{name}.", own)

    second = {"input_layer": (thin, 8), "out_layer": (8, thin)}
    sizes = (thin, thin), (thin, width), (2 * width, thin), (2 * thin, thin)
    for index, (a, b) in enumerate(sizes):
        own = {"norm1": (a,), "conv1.conv": (b, 3, 3, 3, a), "conv2.conv": (b, 3, 3, 3, b)}
        own |= {"emb_layers.1": (2 * b, width)} | ({"skip_connection": (b, a)} if a != b else {})
        second |= under(f"{'input' if index < 2 else 'out'}_blocks.{index % 2}.", own)
    second = with_biases(second) | flow_shapes(width, depth, ("",), "t")

    (a, b, c), cube = dense, (3, 3, 3)
    voxels = {"input_layer": (a, 8, *cube), "out_layer.0": (c,), "out_layer.2": (1, c, *cube)}
    voxels |= {"blocks.2.conv": (8 * b, a, *cube), "blocks.5.conv": (8 * c, b, *cube)}
    names = ["middle_block.0", "middle_block.1", *(f"blocks.{n}" for n in (0, 1, 3, 4, 6, 7))]
    for name, n in zip(names, (a, a, a, a, b, b, c, c), strict=True):
        for k in "12":
            voxels |= {f"{name}.norm{k}": (n,), f"{name}.conv{k}": (n, n, *cube)}

    w = mesh[0]
    decoder = {"input_layer": (w, 8), "out_layer": (101, w // 8)}
    for index in range(mesh[1]):
        own = {"attn.to_qkv": (3 * w, w), "attn.to_out": (w, w)}
        decoder |= under(
            f"blocks.{index}.", own | {"mlp.mlp.0": (4 * w, w), "mlp.mlp.2": (w, 4 * w)}
        )
    for index, (a, b) in enumerate(((w, w // 4), (w // 4, w // 8))):
        own = {"act_layers.0": (a,), "out_layers.1": (b,), "skip_connection.conv": (b, 1, 1, 1, a)}
        own |= {"out_layers.0.conv": (b, *cube, a), "out_layers.3.conv": (b, *cube, b)}
        decoder |= under(f"upsample.{index}.", own)
    return {
        "ss_generator": under(FLOW, first)
        | under(CONDITION, embedder_shapes(width, depth, gated, True)),
        "slat_generator": under(FLOW, second)
        | under(CONDITION, embedder_shapes(width, depth, gated, False)),
        "ss_decoder": with_biases(voxels),
        "slat_decoder_mesh": with_biases(decoder),
    }


def sam3d_weights():
    files = {name: randomised(shapes) for name, shapes in sam3d_shapes(**TINY_SAM).items()}
    files["ss_decoder"]["out_layer.2.bias"] -= 1.5  # so that few voxels are occupied
    return files


def write_sam3d(folder):
    """Two files as Meta saves them, and two as they are converted."""
    folder.mkdir(parents=True)
    files = sam3d_weights()
    first = files.pop("ss_generator") | under("decoder.", files["ss_decoder"])
    torch.save({"state_dict": under("_base_models.", first)}, folder / "ss_generator.ckpt")
    torch.save(files.pop("ss_decoder"), folder / "ss_decoder.ckpt")
    for name, weights in files.items():
        save_file(weights, folder / f"{name}.safetensors")
    return folder


def sam3d_view():
    """A picture, a mask at its edge, and points in OpenCV axes with sky at infinity."""
    image = (draw("sam image", 45, 62, 3) * 50 + 128).clamp(0, 255).byte()
    y, x = torch.meshgrid(torch.arange(45.0), torch.arange(62.0), indexing="ij")
    mask = (x - 12) ** 2 + 1.5 * (y - 33) ** 2 < 190
    depth = (3 + 0.1 * draw("sam depth", 45, 62) - mask.float()).where(y > 24 - mask * 9, torch.inf)
    return image, mask, torch.stack([x / 50 - 0.61, y / 50 - 0.45, x * 0 + 1], 2) * depth[..., None]


def blob(side, name="blob"):
    """Places of a ragged lump of voxels that touches the grid's edge."""
    places = (draw(name, 7, 8, 9) > -0.3).nonzero()
    return places + torch.tensor([0, side // 2 - 3, side - 9])


def vggt_shapes(width, depth, levels, features):
    shapes = under("patch_embed.", dino_shapes(width, depth))
    shapes |= {"camera_token": (1, 2, 1, width), "register_token": (1, 2, 4, width)}
    for kind in ("frame", "global"):
        shapes |= blocks(f"{kind}_blocks", 24, width, normed=True)
    w, f = 2 * width, features
    camera = {"token_norm": (w,), "trunk_norm": (w,), "embed_pose": (w, 9)}
    camera |= {
        "poseLN_modulation.1": (3 * w, w),
        "pose_branch.fc1": (width, w),
        "pose_branch.fc2": (9, width),
    }
    camera = with_biases(camera) | blocks("trunk", 4, w) | {"empty_pose_tokens": (1, 1, 9)}
    head = {"norm": (w,), "scratch.output_conv1": (f // 2, f, 3, 3)}
    head |= {"scratch.output_conv2.0": (32, f // 2, 3, 3), "scratch.output_conv2.2": (2, 32, 1, 1)}
    bare = {}
    for index, (level, side) in enumerate(zip(levels, (4, 2, 0, 3), strict=True)):
        head[f"projects.{index}"] = (level, w, 1, 1)
        head |= {f"resize_layers.{index}": (level, level, side, side)} if side else {}
        bare[f"scratch.layer{index + 1}_rn.weight"] = (f, level, 3, 3)
        stage = f"scratch.refinenet{index + 1}"
        head[f"{stage}.out_conv"] = (f, f, 1, 1)
        for unit, conv in np.ndindex(1 + (index < 3), 2):
            head[f"{stage}.resConfUnit{2 - unit}.conv{conv + 1}"] = (f, f, 3, 3)
    return (
        under("aggregator.", shapes)
        | under("camera_head.", camera)
        | under("depth_head.", with_biases(head) | bare)
    )


def vggt_weights():
    weights = randomised(vggt_shapes(**TINY_VGGT))
    weights["depth_head.scratch.output_conv2.2.weight"] *= 0.1
    weights["camera_head.pose_branch.fc2.weight"] *= 0.1
    weights["camera_head.pose_branch.fc2.bias"][6:] = 0.25  # a sane rotation and lens
    return {key: value * (0.3 if key.endswith("gamma") else 1) for key, value in weights.items()}


def install(models):
    """Where the templates look for them."""
    write_sam3d(models / "sam3dobjects")
    (models / "geometry_estimation").mkdir()
    save_file(vggt_weights(), models / "geometry_estimation" / "model.safetensors")


def vggt_images(frames=3, height=70, width=98):
    return (0.5 + 0.2 * draw("vggt", frames, height, width, 3)).clamp(0, 1)
