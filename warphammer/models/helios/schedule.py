"""The noise levels of Helios-Distilled's three-stage pyramid."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError

STAGES = 3


@dataclass(frozen=True)
class Schedule:
    """The fields are those of a scheduler_config.json; the defaults are the authors' recipe."""

    num_train_timesteps: int = 1000
    shift: float = 1.0
    stage_range: tuple[float, ...] = (0, 1 / 3, 2 / 3, 1)
    gamma: float = 1 / 3
    use_dynamic_shifting: bool = True
    time_shift_type: str = "linear"
    base_image_seq_len: int = 256
    max_image_seq_len: int = 4096
    base_shift: float = 0.5
    max_shift: float = 1.15

    def __post_init__(self) -> None:
        edges = list(self.stage_range)
        if not (
            len(edges) == STAGES + 1
            and edges == sorted(set(edges))
            and 0 <= edges[0] < edges[-1] <= 1
            and 10 <= self.num_train_timesteps <= 100_000
            and 0 < self.gamma < 1 / 3 + 1e-6
            and min(self.shift, self.base_shift, self.max_shift) > 0
            and self.base_image_seq_len < self.max_image_seq_len
            and self.time_shift_type in ("linear", "exponential")
        ):
            raise InputError("The scheduler's settings are not those of a three-stage Helios.")

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Schedule":
        distilled = config.get("_class_name") == "HeliosDMDScheduler"
        if not distilled and config.get("scheduler_type") != "dmd":
            raise InputError("Its scheduler is Helios-Base's or -Mid's. Use Helios-Distilled.")
        given: dict[str, Any] = {"use_dynamic_shifting": False} | config  # diffusers' default
        return cls(**{f.name: given[f.name] for f in fields(cls) if f.name in given})

    def levels(self, stage: int, steps: int, tokens: int) -> list[tuple[int, float]]:
        """Each step's time and sigma. `tokens` counts the target before this stage enlarges it."""
        high, low = self._span(stage)
        sigmas = np.linspace(0.999, 0.999 / self.num_train_timesteps, steps + 1)[:-1]
        times = np.linspace(high, low, steps + 1)[:-1]
        if self.use_dynamic_shifting:
            span = self.max_image_seq_len - self.base_image_seq_len
            mu = (self.max_shift - self.base_shift) * (tokens - self.base_image_seq_len) / span
            mu += self.base_shift
            mu = math.exp(mu) if self.time_shift_type == "exponential" else mu
            sigmas = mu / (mu + 1 / sigmas - 1)
            times = low + sigmas * (high - low)
        return [(int(time), float(sigma)) for time, sigma in zip(times, sigmas, strict=True)]

    def training_level(self, index: int) -> tuple[float, float, float]:
        """Stage 0's time and sigma at a training step, and the noise left at the stage's end."""
        (high, low), count = self._span(0), self.num_train_timesteps
        time, sigma = high + (low - high) * index / (count - 1), 0.999 * (1 - index / count)
        return float(time), sigma, self._sigma(self.stage_range[1])

    def enlarge(self, x: Tensor, stage: int, generator: torch.Generator) -> Tensor:
        """Latents (C, T, H, W) at twice the size, with the noise that `stage` starts from."""
        sigma = self._sigma(self.stage_range[stage])
        # Singular at gamma 1/3, where float32 cannot factor it.
        gamma = min(self.gamma, 1 / 3)
        factor = torch.linalg.cholesky(torch.eye(4).double() * (1 + gamma + 1e-14) - gamma).float()
        noise = (torch.randn(x.numel(), 4, generator=generator) @ factor.T).to(x.device)
        cells = x[..., None, None] + sigma / math.sqrt(gamma) * noise.view(*x.shape, 2, 2)
        return cells.transpose(3, 4).flatten(4).flatten(2, 3) * self._shrink(sigma)

    def _shrink(self, sigma: float) -> float:
        return 1 / (math.sqrt(1 + 1 / self.gamma) * sigma + 1 - sigma)

    def _sigma(self, share: float) -> float:
        """The training noise level at that share of the way from noise to picture."""
        count = self.num_train_timesteps
        sigma = (1 - 1 / count) * (1 - int(share * count) / count)
        return self.shift * sigma / (1 + (self.shift - 1) * sigma)

    def _span(self, stage: int) -> tuple[float, float]:
        """A stage's first and last time. Stages share the times as they share the flow's length."""
        edges = [self._sigma(share) for share in self.stage_range]
        starts = [edges[0], *(1 - self._shrink(sigma) * (1 - sigma) for sigma in edges[1:-1])]
        lengths = np.cumsum([0, *np.subtract(starts, edges[1:])])
        count = self.num_train_timesteps
        shares = np.minimum(lengths[stage : stage + 2] / lengths[-1], 1 - 0.5 / count)
        high, end = min(self._sigma(shares[0]) * count, 999), self._sigma(shares[1]) * count
        return high, high + (end - high) * (count - 1) / count
