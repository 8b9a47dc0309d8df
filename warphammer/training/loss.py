"""The authors' loss: flow matching in stage 0, with a first chunk's pseudo-history."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.helios.history import TARGET_TIMES, WINDOW, PseudoHistory, noised
from ..models.helios.network import Helios, Text
from ..models.helios.schedule import Schedule
from ..models.helios.tokens import Group
from ..models.layers import Compute


@dataclass(frozen=True, eq=False)
class Example:
    """A window's stage-0 `target`, its photo's `first` and `still` latents, and its `warp`'s."""

    history: PseudoHistory
    target: Tensor
    first: Tensor
    still: Tensor
    warp: Tensor
    visible: Tensor


def flow_loss(
    network: Helios,
    run: Compute,
    schedule: Schedule,
    example: Example,
    text: Text,
    generator: torch.Generator,
) -> Tensor:
    warp, first = (noised(each, generator).to(run.device) for each in (example.warp, example.first))
    window = F.pad(example.still.to(run.device), (0, 0, 0, 0, WINDOW - 1, 0))
    history = network.embed(run, example.history.groups(first, window, 1, warp, example.visible))
    noise = 4 * F.avg_pool2d(torch.randn(warp.shape, generator=generator), 4)
    index = int(torch.rand(1, generator=generator) * schedule.num_train_timesteps)
    time, sigma, left = schedule.training_level(index)
    end = example.target.lerp(noise, left)
    noisy = Group("patch_embedding", end.lerp(noise, sigma).to(run.device), TARGET_TIMES)
    return F.mse_loss(network(run, noisy, time, history, text), (noise - end).to(run.device))
