"""Large models, made quick to load."""

from comfy_api.latest import io

from ..warphammer.checkpoints import Storage
from ..warphammer.conversion import Conversion
from .host import folders, networks, runtime
from .sockets import CATEGORY, choose


class ConvertModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WarpHammerConvertModel",
            display_name="Convert Model (WarpHammer)",
            category=CATEGORY,
            description="Saves a Helios or GEN3C download as one bf16 or fp8 file in "
            "output/diffusion_models, where the loader finds it. Run it once; it needs little "
            "memory.",
            inputs=[
                io.Combo.Input(
                    "model_name", options=list(folders.large_models()), tooltip="The download."
                ),
                io.Combo.Input(
                    "precision",
                    options=["fp8", "bf16"],
                    tooltip="fp8 is half the size of bf16. Its picture quality is unproven.",
                ),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, model_name: str, precision: Storage) -> io.NodeOutput:
        job = Conversion.of(choose(folders.large_models(), model_name))
        target = folders.output_file("diffusion_models", f"{job.name}-{precision}")
        job.write(target, precision, networks.read, runtime.progress(len(job)))
        return io.NodeOutput(ui={"text": [target.name]})
