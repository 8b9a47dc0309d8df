"""The pack's nodes."""

from comfy_api.latest import ComfyExtension, io

from . import editor
from .camera_files import LoadCameras, SaveCameras, SaveColmap, SavePoints
from .cameras import CameraPath, ChainCameras, FitCameras, RetimeCameras, ReverseCameras
from .convert import ConvertModel
from .gen3c import GEN3CConditioning, GEN3CSampler
from .gen3c_models import LoadGEN3C, LoadGEN3CTokenizer
from .helios import HeliosPrompt, HeliosSampler, PseudoHistoryPack
from .helios_models import LoadHelios, LoRALoader
from .host import folders, routes
from .lift import DepthLift, LoadDepthModel
from .meshes import FitMesh, LoadSAM3D, SAM3DReconstruct
from .multiview import CamerasFromVideo, LoadVGGT, VGGTAlign
from .prior import Fuse, InflateObject, LoadSAM, ObjectSegment
from .render import DraftVideo, NeutralizeAux, RenderWarp
from .score import LoadDINO, ScoreOrbit
from .storage import LoadCache, SaveCache
from .training import TrainWarpLoRA
from .wan import WarpToWan


class WarpHammer(ComfyExtension):
    async def on_load(self) -> None:
        folders.offer_example()
        routes.serve_json("/warphammer/path", editor.answer)

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            LoadDepthModel,
            DepthLift,
            LoadSAM,
            ObjectSegment,
            InflateObject,
            Fuse,
            CameraPath,
            RenderWarp,
            NeutralizeAux,
            DraftVideo,
            SaveCache,
            LoadCache,
            ConvertModel,
            LoadHelios,
            LoRALoader,
            HeliosPrompt,
            PseudoHistoryPack,
            HeliosSampler,
            LoadGEN3C,
            LoadGEN3CTokenizer,
            GEN3CConditioning,
            GEN3CSampler,
            WarpToWan,
            LoadSAM3D,
            SAM3DReconstruct,
            FitMesh,
            LoadVGGT,
            VGGTAlign,
            CamerasFromVideo,
            FitCameras,
            ChainCameras,
            ReverseCameras,
            RetimeCameras,
            LoadCameras,
            SaveCameras,
            SavePoints,
            SaveColmap,
            TrainWarpLoRA,
            LoadDINO,
            ScoreOrbit,
        ]
