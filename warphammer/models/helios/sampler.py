"""The pyramid sampler: a photo, a prompt and perhaps a warp, to a video of any length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import InputError
from ...geometry.cameras import Size
from ...limits import check_frames, check_memory
from ...render.courier import Courier
from ...rollout import Lifter
from ...tensors import CPU, allocate
from ..layers import Compute
from ..wan_vae import WanCodec
from .history import (
    DRAWING_BYTES,
    FRAMES,
    LATENTS,
    TARGET_TIMES,
    WINDOW,
    PseudoHistory,
    Rendered,
    held_still,
    noised,
    plain_groups,
)
from .lora import Mounted, branches
from .network import Helios, Text
from .schedule import STAGES, Schedule
from .tokens import Group

TRIGGER = "camctl23x."


@dataclass(frozen=True, eq=False)
class Prompt:
    """Encoded text (n, width): `plain`, and `triggered` with TRIGGER in front."""

    plain: Tensor
    triggered: Tensor | None = None

    def check(self, network: Helios, triggered: bool) -> None:
        if triggered and self.triggered is None:
            raise InputError("A camera LoRA needs its trigger. Encode the text with Helios Prompt.")
        if self.plain.shape[1] != network.shape.text:
            raise InputError(
                "The prompt is not from Wan's text encoder. Load UMT5-XXL as type wan."
            )


def prompt_texts(text: str) -> tuple[str, str]:
    """The two texts to encode, whether or not the user typed the trigger."""
    plain = " ".join(text.replace(TRIGGER, " ").replace(TRIGGER[:-1], " ").split())
    return plain, f"{TRIGGER} {plain}".strip()


@dataclass(frozen=True)
class Recipe:
    """`steps` in each stage; twice as many in the first chunk with `double_first`."""

    frames: int = FRAMES
    seed: int = 0
    steps: int = 2
    double_first: bool = True

    @property
    def starts(self) -> range:
        return range(0, self.frames, FRAMES)

    def steps_at(self, start: int) -> int:
        return self.steps * (2 if self.double_first and start == 0 else 1)

    @property
    def total_steps(self) -> int:
        return STAGES * sum(map(self.steps_at, self.starts))


@dataclass(frozen=True, eq=False)
class Sampler:
    """`on_step` sees each estimate.

    `ready` is told the working bytes before the network runs, and `room` before a warp is drawn.
    """

    network: Helios
    schedule: Schedule
    run: Compute
    codec: WanCodec
    loras: Sequence[Mounted] = ()
    ready: Callable[[int], object] = lambda _: None
    on_step: Callable[[Tensor], object] = lambda _: None
    room: Callable[[int], object] = lambda _: None

    @torch.no_grad()
    def __call__(
        self,
        photo: Tensor,
        prompt: Prompt,
        recipe: Recipe,
        history: PseudoHistory | None = None,
        lift: Lifter | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Frames (T, H, W, 3) and latents (chunks, C, t, h, w), from a photo (H, W, 3) in 0..1.

        With `lift`, each chunk's last frame grows the warp's cache.
        """
        self._check(Size.of(photo), prompt, recipe, history, lift)
        device, generator = self.run.device, torch.Generator().manual_seed(recipe.seed)
        frames = allocate((recipe.frames, *photo.shape), torch.float32, CPU)
        chunks: list[Tensor] = []
        texts: list[Text] = []
        first, still = held_still(self.codec, photo.to(device))
        shape = len(first), LATENTS, *first.shape[2:]
        if history is None:
            first, still = noised(first, generator), noised(still, generator)
        window, prefix = F.pad(still, (0, 0, 0, 0, WINDOW - 1, 0)), first
        runs = self._runs()

        for start in recipe.starts:
            noise = torch.randn(shape, generator=generator).to(device)
            later = opening = plain_groups(first, window)
            if history is not None:
                prefix = prefix if start else noised(first, generator)
                self.room(DRAWING_BYTES * FRAMES * Size.of(photo).pixels)
                images, visible = history.chunk(start, device)
                latents = noised(self.codec.encode(images), generator)
                del images
                # Once there is real history, stage 0 does not see the still.
                filled = min(LATENTS * len(chunks), WINDOW) or 1
                real = F.pad(window[:, -filled:], (0, 0, 0, 0, WINDOW - filled, 0))
                opening = history.groups(prefix, real, filled, latents, visible)

            self.ready(self.network.working_bytes(13 * first[0].numel() // 4, self.run.dtype))
            texts = texts or self._texts(runs, prompt, history)
            stages = [
                _Stage(
                    runs[0], texts[0], opening, history.target_times if history else TARGET_TIMES
                ),
                *[_Stage(runs[1], texts[1], later, TARGET_TIMES)] * (STAGES - 1),
            ]
            x = self._pyramid(noise, stages, recipe.steps_at(start), generator)
            if history is not None and start == 0:
                x[:, :1] = first
            window = torch.cat([window, x], 1)[:, -WINDOW:]
            chunks.append(x.cpu())
            if not chunks[-1].isfinite().all():
                raise InputError("Helios gave NaN. Its file or a LoRA is damaged, or too strong.")

            end = self._decode(x, frames[start : start + FRAMES]) + start
            if lift and history and isinstance(history.warp, Rendered) and end < recipe.frames:
                grown = history.warp.rollout.after(end - 1, frames[end - 1], lift)
                history = replace(history, warp=Rendered(grown))
        return frames, torch.stack(chunks)

    def _check(
        self,
        size: Size,
        prompt: Prompt,
        recipe: Recipe,
        history: PseudoHistory | None,
        lift: Lifter | None,
    ) -> None:
        check_frames(recipe.frames)
        check_memory(recipe.frames, size, 12, CPU)
        prompt.check(self.network, bool(history and self.loras))
        if history and recipe.frames > len(history.warp):
            raise InputError(
                f"{recipe.frames} frames are asked for and the warp has {len(history.warp)}. Set "
                "frames to 0, and choose the length in Camera Path."
            )
        if lift and not (history and isinstance(history.warp, Rendered)):
            raise InputError("A depth model can only grow a warp from Render Warp. Disconnect it.")

    def _runs(self) -> tuple[Compute, Compute]:
        """How stage 0 runs, and how the later ones do."""
        lasting = [lora for lora in self.loras if lora.all_stages]
        return (
            replace(self.run, branches=branches(self.network, self.loras)),
            replace(self.run, branches=branches(self.network, lasting)),
        )

    def _texts(
        self, runs: tuple[Compute, Compute], prompt: Prompt, history: PseudoHistory | None
    ) -> list[Text]:
        later = self.network.read(runs[1], prompt.plain)
        if not self.loras:
            return [later, later]
        text = prompt.plain if history is None or prompt.triggered is None else prompt.triggered
        return [self.network.read(runs[0], text), later]

    def _pyramid(
        self, noise: Tensor, stages: Sequence["_Stage"], steps: int, generator: torch.Generator
    ) -> Tensor:
        x = F.avg_pool2d(noise, 4) * 4
        for index, stage in enumerate(stages):
            levels = self.schedule.levels(index, steps, x[0].numel() // 4)
            start = x = self.schedule.enlarge(x, index, generator) if index else x
            history = self.network.embed(stage.run, stage.groups)
            for step, (time, sigma) in enumerate(levels):
                noisy = x.lerp(start, sigma) if step else start
                target = Group("patch_embedding", noisy, stage.times)
                x = noisy - sigma * self.network(stage.run, target, time, history, stage.text)
                self.on_step(x)
        return x

    def _decode(self, latents: Tensor, frames: Tensor) -> int:
        """Fill `frames`, which may be fewer than a chunk's, and count them."""
        done = 0
        with Courier() as courier:
            for run in self.codec.decode(latents):
                run = run[: len(frames) - done]
                courier.send(frames[done : done + len(run)], run)
                if (done := done + len(run)) == len(frames):
                    break
        return done


@dataclass(frozen=True, eq=False)
class _Stage:
    run: Compute
    text: Text
    groups: Sequence[Group]
    times: list[int]
