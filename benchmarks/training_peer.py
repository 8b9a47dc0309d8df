"""The authors' trainer, from a checkout of yyfz/Warp-as-History, with its script's settings."""

import importlib
import sys
from unittest import mock

import torch
from harness import DEVICE


def trainer(checkout, shape, state, vae_width, size):
    """Their `core` module, pipeline and arguments, on the given weights."""
    sys.path += [str(checkout), str(checkout / "scripts")]
    import diffusers.models.normalization as norms
    from accelerate import init_empty_weights

    norms.LayerNorm = torch.nn.LayerNorm  # diffusers 0.44 no longer exports it
    script = importlib.import_module("train_warp_as_history_lora")
    core, sizes = script.opt, ["--width", str(size[0]), "--height", str(size[1])]
    with (
        mock.patch.object(sys, "argv", ["", *sizes]),
        mock.patch.object(script, "checkpoint_model_path", lambda value, label: value),
    ):
        arguments = script.build_exact_args(script.parse_args())

    with init_empty_weights(include_buffers=False):
        network = core.TrainingHeliosTransformer3DModel(
            num_layers=shape.blocks,
            num_attention_heads=shape.width // 128,
            ffn_dim=shape.hidden,
            guidance_cross_attn=True,
            zero_history_timestep=True,
            has_multi_term_memory_patch=True,
        )
    network.load_state_dict(state, assign=True)
    if DEVICE.type == "cuda":
        network = core.replace_all_norms_with_flash_norms(core.replace_rmsnorm_with_fp32(network))
        core.replace_rope_with_flash_rope()
    network.set_attention_backend("native")
    network.enable_gradient_checkpointing()
    pipe = core.HeliosPipeline(
        tokenizer=None,
        text_encoder=None,
        vae=core.AutoencoderKLWan(base_dim=vae_width).to(DEVICE).eval().requires_grad_(False),
        scheduler=core.HeliosScheduler(scheduler_type="dmd", use_dynamic_shifting=True),
        transformer=network.to(DEVICE),
    )
    return core, pipe, arguments
