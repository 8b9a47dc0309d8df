"""Times Helios Sampler beside the authors' pipeline: the first chunk, 12 steps, VAE included.

    python benchmarks/helios_speed.py --comfyui CHECKOUT --wah CHECKOUT

Both run on the same random weights. It needs an 80 GB card, diffusers, peft and accelerate.
"""

import tempfile
from pathlib import Path
from unittest import mock

import helios_peer
import torch
from harness import DEVICE, Table, arguments, hosted, random_state, random_tensor, relative_error
from PIL import Image
from safetensors.torch import save_file


def pan(width, height):
    """A warp that slides left, so that 86% of its tokens are visible."""
    photo = torch.nn.functional.interpolate(
        torch.rand(1, 3, 24, 40), (height, width), mode="bilinear"
    )
    images, masks = torch.full((33, height, width, 3), 0.5), torch.zeros(33, height, width)
    for frame in range(33):
        hole = 16 * round(0.28 * frame / 32 * width / 16)
        images[frame, :, : width - hole] = photo[0].permute(1, 2, 0)[:, hole:]
        masks[frame, :, : width - hole] = 1
    return images, masks


def write_lora(path, shape):
    sizes = {"A": (32, shape.width), "B": (shape.width, 32)}
    state = {
        f"transformer.blocks.{block}.attn1.to_{to}.lora_{side}.weight": 0.015 * torch.randn(size)
        for block in range(shape.blocks)
        for to in ("q", "k", "v", "out.0")
        for side, size in sizes.items()
    }
    save_file(state, path)
    return path


def our_model(pack, shape, state, lora_file, precision):
    networks, lora = pack("nodes.host.networks"), pack("warphammer.models.helios.lora")
    network = pack("warphammer.models.helios.network").Helios(shape, networks.HostLayer)
    for key, layer, part in pack("warphammer.models.layers").slots(network):
        value = state[key]
        if precision != "bf16" and (layer.role, part) == ("bulk", "weight"):
            value, layer.scale = pack("warphammer.kernels.fp8").quantise(value)
        setattr(layer, part, torch.nn.Parameter(value, False))
    branch = lora.load_lora(lora_file, network, networks.HostLayer)
    return pack("nodes.helios_models").HeliosModel(
        network,
        pack("warphammer.models.helios.schedule").Schedule(),
        precision,
        (networks.patcher(network), networks.patcher(branch)),
        (lora.Mounted(branch),),
    )


def wan_vae(width):
    import comfy.ldm.wan.vae
    import comfy.sd

    layout = {"dim_mult": [1, 2, 4, 4], "temperal_downsample": [False, True, True]}
    empty = comfy.ldm.wan.vae.WanVAE(dim=width, z_dim=16, **layout)
    return comfy.sd.VAE({k: v.cpu() for k, v in random_state(empty, torch.bfloat16).items()})


@torch.no_grad()
def main():
    options = arguments(__doc__, "wah")
    pack, tiny = hosted(options.comfyui), options.tiny
    shape = pack("warphammer.models.helios.network").Shape(*((2, 256, 96) if tiny else ()))
    (width, height), vae_width = ((128, 64), 8) if tiny else ((640, 384), 96)
    images, masks = pan(width, height)
    plain, triggered = (random_tensor("", (1, 512, 4096), torch.float32) for _ in range(2))
    table = Table(f"33 x {width}x{height}", options.repeats)

    with tempfile.TemporaryDirectory() as scratch:
        lora = write_lora(Path(scratch, "lora.safetensors"), shape)
        dtype = torch.float32 if tiny else torch.bfloat16
        theirs, state = helios_peer.pipeline(options.wah, shape, dtype, vae_width)
        inputs = {
            "image": Image.fromarray((images[0] * 255).byte().numpy()),
            "warp_video": (images.permute(3, 0, 1, 2)[None] * 2 - 1).to(DEVICE),
            "warp_visibility_mask": masks[None, None].to(DEVICE),
            "prompt_embeds": plain,
            "lora_prompt_embeds": triggered,
            **{"prompt": None, "negative_prompt": None, "lora_path": str(lora)},
            **{"width": width, "height": height, "num_frames": 33, "output_type": "np"},
        }
        with helios_peer.factorable():
            table.time("the authors', bf16", lambda: theirs(**inputs))

        nodes, kernels = pack("nodes.helios"), pack("warphammer.kernels")
        history = nodes.PseudoHistory(nodes.Given(images, masks))
        fixed = [[plain, {nodes.TRIGGERED: triggered}]], wan_vae(vae_width), 0, 0, 2, True, history
        truth = None
        for precision in ("bf16", "fp8 storage", "fp8 matmul"):
            model = our_model(pack, shape, state, lora, precision)

            def sample(model=model):
                return nodes.HeliosSampler.execute(model, *fixed)[1]["samples"]

            latents = table.time(f"node, {precision}", sample)
            truth = latents if truth is None else truth
            if precision != "fp8 storage":
                with mock.patch.object(kernels, "fastest", lambda _: kernels.plain):
                    unfused = table.time(f"node, {precision}, no Triton", sample, 0)
                print("  no Triton against bf16:", relative_error(unfused, truth))
            print("  final latents against bf16:", relative_error(latents, truth))


if __name__ == "__main__":
    main()
