"""Loading Helios and its LoRAs."""

from dataclasses import dataclass, replace
from typing import Any, get_args

from comfy_api.latest import io

from ..warphammer.models.helios.lora import Mounted, load_lora
from ..warphammer.models.helios.network import Helios
from ..warphammer.models.helios.schedule import Schedule
from ..warphammer.models.helios.weights import open_helios
from .host import folders, networks, runtime
from .host.networks import HostLayer, Precision
from .sockets import CATEGORY, HeliosSocket, choose


@dataclass(frozen=True, eq=False)
class HeliosModel:
    """`patchers` are the network's and then each LoRA's."""

    network: Helios
    schedule: Schedule
    precision: Precision
    patchers: tuple[Any, ...]
    loras: tuple[Mounted, ...] = ()

    def get_models(self) -> tuple[Any, ...]:
        """How the host learns which models a prompt is using."""
        return self.patchers


class LoadHelios(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerLoadHelios",
            display_name="Load Helios",
            category=CATEGORY,
            description="Loads Helios-Distilled. It streams from host memory whatever does not "
            "fit on the card.",
            inputs=[
                io.Combo.Input(
                    "model_name",
                    options=list(folders.large_models()),
                    tooltip="The official folder, in models/diffusers or models/diffusion_models, "
                    "or one file. Convert Model makes a file that loads much faster.",
                ),
                io.Combo.Input(
                    "precision", options=list(get_args(Precision)), tooltip=networks.PRECISION_TIP
                ),
            ],
            outputs=[HeliosSocket.Output(display_name="helios")],
        )

    @classmethod
    def execute(cls, model_name: str, precision: Precision) -> io.NodeOutput:
        storage = networks.storage(precision)
        source = open_helios(choose(folders.large_models(), model_name))
        network, advance = (
            Helios(source.shape, HostLayer),
            runtime.progress(len(source.checkpoint.entries)),
        )
        source.checkpoint.load(network, storage, networks.read, advance)
        patchers = (networks.patcher(network),)
        return io.NodeOutput(HeliosModel(network, source.schedule, precision, patchers))


class LoRALoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        licence = "The released Warp-as-History LoRAs are for non-commercial use (CC BY-NC 4.0)."
        return io.Schema(
            node_id="WarpHammerLoRALoader",
            display_name="LoRA Loader (Helios)",
            category=CATEGORY,
            description=f"Adds a LoRA to Helios; chain several to stack them. {licence}",
            inputs=[
                HeliosSocket.Input("helios", tooltip="From Load Helios, or another LoRA Loader."),
                io.Combo.Input("lora_name", options=list(folders.files("loras")), tooltip=licence),
                io.Float.Input(
                    "strength", default=1, min=-10, max=10, step=0.05, tooltip="0 leaves it out."
                ),
                io.Combo.Input(
                    "stages",
                    options=["stage 0", "all"],
                    tooltip="A camera LoRA acts in stage 0, which lays out the motion. Choose all "
                    "for a style LoRA.",
                ),
            ],
            outputs=[HeliosSocket.Output(display_name="helios")],
        )

    @classmethod
    def fingerprint_inputs(cls, lora_name: str, **_: Any) -> tuple[int, int]:
        return folders.stamp(choose(folders.files("loras"), lora_name))

    @classmethod
    def execute(
        cls, helios: HeliosModel, lora_name: str, strength: float, stages: str
    ) -> io.NodeOutput:
        if strength == 0:
            return io.NodeOutput(helios)
        lora = load_lora(choose(folders.files("loras"), lora_name), helios.network, HostLayer)
        loras = (*helios.loras, Mounted(lora, strength, stages == "all"))
        patchers = (*helios.patchers, networks.patcher(lora))
        return io.NodeOutput(replace(helios, loras=loras, patchers=patchers))
