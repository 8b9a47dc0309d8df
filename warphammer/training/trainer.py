"""The training loop. A step depends only on the seed and its number, so a run can be resumed."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..models.helios.history import DRAWING_BYTES, FRAMES
from ..models.helios.lora import Mounted, branches, save_lora
from ..models.helios.network import Helios, Text
from ..models.helios.schedule import Schedule
from ..models.layers import Compute
from ..models.wan_vae import SPACE, WanCodec
from .backward import Learning
from .examples import Examples
from .loss import Example, flow_loss
from .progress import Progress
from .windows import Clip

ROUND = 100  # steps that are prepared together, and then saved
WARM_UP = 20
KEPT = 16  # a block's activations, in copies of its input


@dataclass(frozen=True)
class Recipe:
    steps: int = 1000
    rank: int = 32
    learning_rate: float = 1e-4
    seed: int = 42


@dataclass(frozen=True, eq=False)
class Trainer:
    """Each of the `clips` has one of the `prompts`, encoded with the trigger.

    `ready` is told the working bytes before the network runs, and returns the bytes that its
    weights leave free. `room` is told those of drawing a warp. `on_step` hears of each window and
    each step, and may raise to cancel.
    """

    network: Helios
    schedule: Schedule
    run: Compute
    codec: WanCodec
    clips: Sequence[Clip]
    prompts: Sequence[Tensor]
    ready: Callable[[int], int] = lambda _: 0
    room: Callable[[int], object] = lambda _: None
    on_step: Callable[[int], object] = lambda _: None

    def __call__(self, recipe: Recipe, target: Path, checkpoints: Path) -> list[float]:
        """Writes a LoRA to `target`, which must be new, and returns each step's loss.

        An unfinished run waits in the `checkpoints` folder for the same inputs and settings.
        """
        check_new(target)
        if self.run.dtype == torch.float16:
            raise InputError("Training needs bfloat16: an RTX 30 series card or later.")
        # One thread, since a host's weights and its cancelling belong to this one.
        with torch.inference_mode(False), torch.autograd.set_multithreading_enabled(False):
            progress = Progress.start(self.network, recipe.rank, recipe.seed, self.run.device)
            checkpoint = checkpoints / f"{self._fingerprint(recipe)}.safetensors"
            if checkpoint.exists():
                progress.resume(checkpoint)
                self.on_step(2 * min(len(progress.losses), recipe.steps))
            examples = Examples(self.codec, self.run.device)
            while (done := len(progress.losses)) < recipe.steps:
                try:
                    self._round(progress, recipe, examples)
                finally:
                    if len(progress.losses) > done:
                        progress.save(checkpoint)
        check_new(target)
        save_lora(progress.lora, target)
        checkpoint.unlink(missing_ok=True)
        return progress.losses

    def _round(self, progress: Progress, recipe: Recipe, examples: Examples) -> None:
        done, pixels = len(progress.losses), max(clip.size.pixels for clip in self.clips)
        lessons = []
        for step in range(done, min(done + ROUND, recipe.steps)):
            random, number = np.random.default_rng([recipe.seed, step]), step % len(self.clips)
            with torch.inference_mode():
                self.room(DRAWING_BYTES * FRAMES * pixels)
                example = examples(self.clips[number], self.clips[number].draw(random))
            lessons.append((example, number, int(random.integers(2**63))))
            self.on_step(1)
        run = self._learning(progress, pixels)
        texts = [self.network.read(run, prompt.clone()) for prompt in self.prompts]
        for example, number, seed in lessons:
            self._step(progress, recipe, run, example, texts[number], seed)
            self.on_step(1)

    def _learning(self, progress: Progress, pixels: int) -> Learning:
        """As many blocks keep their activations as memory allows.

        Attention is torch's: cuDNN's would plan anew for each window's number of tokens.
        """
        blocks, tokens = list(self.network.blocks), 12 * pixels // (2 * SPACE) ** 2
        rows = tokens * self.network.shape.width * self.run.dtype.itemsize
        state = 4 * sum(weight.nbytes for weight in progress.lora.parameters())
        texts = len(self.prompts) * self.network.working_bytes(0, self.run.dtype) // 2
        needed = (len(blocks) + 2 * KEPT) * rows + state + texts
        kept = max(0, self.ready(needed) - needed) // (KEPT * rows)
        return Learning(
            self.run.device,
            self.run.dtype,
            branches=branches(self.network, [Mounted(progress.lora)]),
            recomputed=blocks[: max(0, len(blocks) - kept)],
        )

    def _step(
        self,
        progress: Progress,
        recipe: Recipe,
        run: Learning,
        example: Example,
        text: Text,
        seed: int,
    ) -> None:
        generator, number = torch.Generator().manual_seed(seed), len(progress.losses) + 1
        progress.optimiser.zero_grad()
        loss = flow_loss(self.network, run, self.schedule, example, text, generator)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(progress.lora.parameters(), 1.0)
        if not math.isfinite(loss.item() + norm.item()):
            raise InputError(
                f"The loss became NaN at step {number}, so no LoRA was written. Lower the learning "
                "rate; if it is the first step, the model, VAE or text encoder file is damaged."
            )
        progress.optimiser.param_groups[0]["lr"] = recipe.learning_rate * min(1, number / WARM_UP)
        progress.optimiser.step()
        progress.losses.append(loss.item())

    def _fingerprint(self, recipe: Recipe) -> str:
        """Of all that a step depends on. The number of steps is not among that."""
        digest = hashlib.sha256(repr((replace(recipe, steps=0), self.schedule)).encode())
        self.ready(0)
        with Learning(self.run.device, self.run.dtype).held(self.network.proj_out) as (weight, _):
            tensors = [weight, *self.prompts]
        for clip in self.clips:
            tensors += [clip.footage.frames[:, ::16, ::16], clip.footage.survey.depth[:, ::8, ::8]]
        for tensor in tensors:
            digest.update(tensor.float().cpu().numpy().tobytes())
        return digest.hexdigest()[:24]


def check_new(target: Path) -> None:
    if target.exists():
        raise InputError(f"'{target.name}' exists, and is never overwritten. Choose another name.")
