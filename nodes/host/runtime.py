"""Devices, model management, progress and cancelling."""

import logging
from collections.abc import Callable
from typing import Any

import comfy.model_management as management
import comfy.model_patcher
import comfy.utils
import latent_preview
import torch
from comfy_api.latest import ui
from torch import Tensor, nn


class Managed[Model: nn.Module]:
    """A small model of stock torch layers, placed and evicted by the host."""

    def __init__(self, model: Model, working_bytes: int) -> None:
        self.working_bytes = working_bytes
        # Stock layers cannot be streamed, so this is the classic patcher and loads are whole.
        self.patcher = comfy.model_patcher.ModelPatcher(
            model, management.get_torch_device(), management.unet_offload_device()
        )
        for layer in model.modules():
            if isinstance(layer, nn.LayerNorm):
                layer.register_forward_pre_hook(_stop_if_cancelled)

    def load(self, working_bytes: int = 0) -> Model:
        return together(self, working_bytes=working_bytes)[0]


def together(*models: Managed[Any] | None, working_bytes: int = 0) -> list[Any]:
    """Those that are given, all on the device at once."""
    given = list(filter(None, models))
    needed = max([working_bytes, *(each.working_bytes for each in given)])
    management.load_models_gpu([each.patcher for each in given], needed, force_full_load=True)
    return [each and each.patcher.model for each in models]


def _stop_if_cancelled(*_: object) -> None:
    management.throw_exception_if_processing_interrupted()


def device(working_bytes: int) -> torch.device:
    """The host's compute device, with that much memory made free on it."""
    chosen = management.get_torch_device()
    if chosen.type != "cpu":
        management.free_memory(working_bytes, chosen)
    return chosen


def half_type(bfloat: bool = True) -> torch.dtype:
    """The 16-bit type that the device computes well in, if it has one."""
    chosen = management.get_torch_device()
    if bfloat and management.should_use_bf16(chosen):
        return torch.bfloat16
    return torch.float16 if management.should_use_fp16(chosen) else torch.float32


def shown(image: Tensor, text: str) -> dict[str, Any]:
    """A node's `ui` for a picture with a report under it."""
    return ui.PreviewImage(image).as_dict() | {"warphammer_report": [text]}


def say(text: str, node: str) -> None:
    """Show `text` on a node while it runs."""
    from server import PromptServer

    logging.info(text)
    PromptServer.instance.send_progress_text(text, node)


def result(tensor: Tensor) -> Tensor:
    return tensor.to(management.intermediate_device())


def progress(total: int) -> Callable[[int], None]:
    """A callback that moves the node's progress bar on, and raises if the user has cancelled."""
    bar = comfy.utils.ProgressBar(total)

    def advance(steps: int) -> None:
        _stop_if_cancelled()
        bar.update(steps)

    return advance


def previews(total: int, latent_format: Any) -> Callable[[Tensor], None]:
    """`progress` for sampling steps, which shows the last frame of each estimate (C, T, h, w)."""
    bar = comfy.utils.ProgressBar(total)
    previewer = latent_preview.get_previewer(management.get_torch_device(), latent_format)

    def advance(latents: Tensor) -> None:
        _stop_if_cancelled()
        picture = previewer and previewer.decode_latent_to_preview_image(
            "JPEG", latents[None, :, -1:]
        )
        bar.update_absolute(bar.current + 1, total, picture)

    return advance
