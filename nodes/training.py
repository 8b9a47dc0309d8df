"""Training a camera LoRA."""

from typing import Any

import numpy as np
from comfy_api.latest import io
from scipy import ndimage

from ..warphammer.charts import chart
from ..warphammer.errors import InputError
from ..warphammer.footage import Footage
from ..warphammer.render.warp import WORKING_BYTES
from ..warphammer.training.report import Report
from ..warphammer.training.trainer import Recipe, Trainer, check_new
from ..warphammer.training.windows import Clip
from .helios import prompt_of
from .helios_models import HeliosModel
from .host import folders, networks, runtime, wan
from .sockets import CATEGORY, FootageSocket, HeliosSocket

MAX_CLIPS = 8


def _several(name: str, one: io.Input, tooltip: str) -> io.Input:
    template = io.Autogrow.TemplatePrefix(one, one.id, 1, MAX_CLIPS)
    return io.Autogrow.Input(name, template, tooltip=tooltip)


class TrainWarpLoRA(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerTrainWarpLoRA",
            display_name="Train Warp LoRA",
            category=CATEGORY,
            description="Trains your own camera LoRA for Helios on one or a few clips, and saves "
            "it to models/loras. After a cancel or a crash, run it again to resume.",
            inputs=[
                HeliosSocket.Input("helios", tooltip="From Load Helios. fp8 fits 24 GB."),
                io.Vae.Input("vae", tooltip="Wan 2.1's."),
                _several("clips", FootageSocket.Input("clip"), "From Cameras From Video."),
                _several(
                    "prompts",
                    io.Conditioning.Input("prompt"),
                    "From Helios Prompt: one for each clip, or one for all.",
                ),
                io.String.Input(
                    "name", default="camera", tooltip="A name that is taken is refused."
                ),
                io.Int.Input(
                    "steps",
                    default=Recipe.steps,
                    min=0,
                    max=100_000,
                    tooltip="0 only reports on the clips.",
                ),
                io.Int.Input(
                    "rank", default=Recipe.rank, min=1, max=256, tooltip="The LoRA's size."
                ),
                io.Float.Input(
                    "learning_rate",
                    default=Recipe.learning_rate,
                    min=1e-7,
                    max=1,
                    step=1e-5,
                    round=False,
                    tooltip="AdamW's, after 20 steps of warming up.",
                ),
                # Not randomised after each run, which would never resume.
                io.Int.Input(
                    "random_seed",
                    default=Recipe.seed,
                    min=0,
                    max=2**32 - 1,
                    tooltip="Chooses the windows and the noise.",
                ),
            ],
            outputs=[io.Image.Output(display_name="plot"), io.String.Output(display_name="report")],
            hidden=[io.Hidden.unique_id],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls,
        helios: HeliosModel,
        vae: Any,
        clips: dict[str, Footage],
        prompts: dict[str, list[Any]],
        name: str,
        steps: int,
        rank: int,
        learning_rate: float,
        random_seed: int,
    ) -> io.NodeOutput:
        target, texts = folders.lora_file(name), _texts(helios, prompts, len(clips))
        if steps:
            check_new(target)
        device, sources = runtime.device(WORKING_BYTES), list(map(Clip, clips.values()))
        lines = [f"Clip {n}: {Report.of(clip, device)}" for n, clip in enumerate(sources, 1)]
        runtime.say("\n".join(lines), cls.hidden.unique_id)

        def ready(working_bytes: int) -> int:
            networks.load(helios.patchers, working_bytes)
            return networks.spare(helios.patchers[0])

        losses = np.zeros(0)
        if steps:
            parts = helios.network, helios.schedule, networks.compute(device, helios.precision)
            hooks = ready, runtime.device, runtime.progress(2 * steps)
            trainer = Trainer(*parts, wan.codec(vae), sources, texts, *hooks)
            recipe = Recipe(steps, rank, learning_rate, random_seed)
            losses = np.array(trainer(recipe, target, folders.checkpoints()))
            lines.append(f"Wrote {target.name} after {len(losses)} steps. R refreshes LoRA Loader.")
        panel = {"loss": losses, "running mean": ndimage.uniform_filter1d(losses, 51)}
        plot, report = chart(np.arange(len(losses)) + 1, "step", [panel])[None], "\n".join(lines)
        return io.NodeOutput(runtime.result(plot), report, ui=runtime.shown(plot, report))


def _texts(helios: HeliosModel, prompts: dict[str, list[Any]], clips: int) -> list[Any]:
    if helios.loras:
        raise InputError("Training starts from Helios alone. Connect Load Helios directly.")
    if len(prompts) not in (1, clips):
        raise InputError(f"There are {len(prompts)} prompts for {clips} clips. Give one each.")
    encoded = [prompt_of(each) for each in prompts.values()]
    for prompt in encoded:
        prompt.check(helios.network, triggered=True)
    return [prompt.triggered for prompt in encoded] * (clips // len(prompts))
