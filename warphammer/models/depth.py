"""Monocular depth, through transformers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..geometry.cameras import Size
from ..geometry.depth import to_distance
from ..tensors import resize
from .pretrained import load_pretrained, loading, read_config

HUB_MODELS = (
    "Intel/zoedepth-nyu-kitti",
    "depth-anything/Depth-Anything-V2-Small-hf",
    "depth-anything/Depth-Anything-V2-Metric-Indoor-Small-hf",
    "depth-anything/Depth-Anything-V2-Metric-Outdoor-Small-hf",
)
MODEL_TYPES = ("zoedepth", "depth_anything", "depth_pro", "dpt", "glpn")
WORKING_BYTES = 2 * 1024**3
INPUT_PIXELS = 1024 * 1024
MAX_ASPECT = 3  # models fix the shorter side, so a panorama would take time out of all proportion


@dataclass(frozen=True, eq=False)
class DepthEstimate:
    """z-`depth` (h, w) that spans the photo, and its horizontal `fov` if the model gives one."""

    depth: Tensor
    fov: float | None


class DepthModel(nn.Module):
    """Loads a hub model or a folder."""

    def __init__(self, source: str | Path = HUB_MODELS[0]) -> None:
        super().__init__()
        from transformers import AutoImageProcessor, AutoModelForDepthEstimation

        config = read_config(source, MODEL_TYPES)
        self.kind = config["model_type"]
        self.inverse = self.kind == "dpt" or (
            self.kind == "depth_anything" and config.get("depth_estimation_type") != "metric"
        )
        with loading(source):
            self.processor = AutoImageProcessor.from_pretrained(
                str(source), trust_remote_code=False
            )
        self.network: Any = load_pretrained(AutoModelForDepthEstimation, source)

    @torch.no_grad()
    def forward(self, image: Tensor) -> DepthEstimate:
        """Estimate the depth of a photo (H, W, 3) uint8. The result is on the CPU."""
        width, height = Size.of(image).within(INPUT_PIXELS)
        width, height = max(width, height // MAX_ASPECT, 64), max(height, width // MAX_ASPECT, 64)
        picture = resize(image.cpu(), (width, height)).permute(2, 0, 1).contiguous()
        inputs = self.processor(images=picture, return_tensors="pt")
        outputs = self.network(inputs["pixel_values"].to(self.network.device))
        # ZoeDepth pads its input, and needs the picture's size to take the padding off again.
        sizes = {"source_sizes" if self.kind == "zoedepth" else "target_sizes": [(height, width)]}
        (result,) = self.processor.post_process_depth_estimation(outputs, **sizes)
        depth, fov = result["predicted_depth"].float().cpu(), result.get("field_of_view")
        if self.inverse:
            depth = to_distance(depth.clamp_min(0), "inverse")
        return DepthEstimate(depth, None if fov is None else float(fov))
