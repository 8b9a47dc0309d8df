"""Loads transformers models: safetensors only, no remote code, no missing weights."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import SafetensorError

from ..errors import InputError
from .vit import MEAN, STD


def read_config(source: str | Path, model_types: Collection[str]) -> dict[str, Any]:
    from transformers import PretrainedConfig

    with loading(source):
        config, _ = PretrainedConfig.get_config_dict(str(source))
    if config.get("model_type") not in model_types:
        raise InputError(
            f"'{source}' is a model of type {config.get('model_type')}. "
            f"This needs one of: {', '.join(model_types)}."
        )
    return config


def load_pretrained(kind: Any, source: str | Path, **options: Any) -> torch.nn.Module:
    with loading(source):
        network, report = kind.from_pretrained(
            str(source),
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            **options,
        )
    if report["missing_keys"]:
        raise InputError(
            f"'{source}' lacks {len(report['missing_keys'])} of the model's weights, such as "
            f"{min(report['missing_keys'])}. Download it again."
        )
    return network.float().eval().requires_grad_(False)


def standardised(pictures: torch.Tensor, side: int) -> torch.Tensor:
    """Pictures (n, 3, H, W) in 0..1 as the square input of a network trained on ImageNet."""
    square = F.interpolate(pictures, (side, side), mode="bilinear", antialias=True)
    mean, spread = square.new_tensor([MEAN, STD])[..., None, None]
    return (square - mean) / spread


def quick(device: torch.device) -> torch.autocast:
    """Half precision on a CUDA device."""
    return torch.autocast("cuda", torch.float16, enabled=device.type == "cuda")


@contextmanager
def loading(source: str | Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"Cannot load the model '{source}'. Its first use needs a connection to "
            f"huggingface.co; or download its folder by hand and choose that. ({error})"
        ) from error
