"""GEN3C's recipes, on the host's samplers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import comfy.k_diffusion.sampling
import comfy.sample
import comfy.samplers
from torch import Tensor

from .cosmos import SIGMA_MAX, SIGMA_MIN


@dataclass(frozen=True)
class Preset:
    """Guidance acts while the noise is above `guided_above`."""

    solver: str
    steps: int
    guided_above: float = 0.0


PRESETS = {"official": Preset("euler", 35), "fast (unproven)": Preset("dpmpp_2m", 18, 0.3)}


class _Guider(comfy.samplers.CFGGuider):
    def __init__(self, model: Any, cfg: float, guided_above: float) -> None:
        super().__init__(model)
        self.full, self.guided_above = cfg, guided_above

    def predict_noise(self, x: Tensor, sigma: Tensor, *more: Any, **named: Any) -> Tensor:
        self.set_cfg(self.full if sigma[0] > self.guided_above else 1.0)
        return super().predict_noise(x, sigma, *more, **named)


def sample(
    model: Any,
    positive: list[Any],
    negative: list[Any],
    latent: dict[str, Tensor],
    preset: Preset,
    cfg: float,
    seed: int,
    on_step: Callable[[Tensor], object],
) -> Tensor:
    guider, start = _Guider(model, cfg, preset.guided_above), latent["samples"]
    guider.set_conds(positive, negative)
    guider.set_cfg(cfg)
    return guider.sample(
        comfy.sample.prepare_noise(start, seed),
        start,
        comfy.samplers.sampler_object(preset.solver),
        comfy.k_diffusion.sampling.get_sigmas_karras(preset.steps, SIGMA_MIN, SIGMA_MAX),
        latent["noise_mask"],
        lambda _, estimate, *__: on_step(estimate[0]),
        seed=seed,
    )
