"""A clip's scores, in words and as a plot."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..charts import chart

REGIONS = ("object", "visible", "frame", "warp")
PANELS = (
    ("OrbErr", "E_euler", "E_disp", "TransErr"),
    ("RotErr",),
    *(tuple(f"{metric} {region}" for region in REGIONS) for metric in ("PSNR", "SSIM")),
    ("LPIPS",),
    ("CLIP-F",),
)
UNITS = {"RotErr": " degrees", "PSNR": " dB"}


@dataclass(frozen=True, eq=False)
class Scores:
    """The `angles` that the wanted camera has turned through, and `series` of a value a frame."""

    angles: np.ndarray
    series: dict[str, np.ndarray]

    def means(self) -> dict[str, float]:
        """Frames in which a region is empty are left out."""
        known = {name: each[np.isfinite(each)] for name, each in self.series.items()}
        names = (name for panel in PANELS for name in panel if len(known.get(name, ())))
        return {name: float(known[name].mean()) for name in names}

    def report(self) -> str:
        means = self.means().items()
        return "\n".join(f"{k}: {v:.4g}{UNITS.get(k.split()[0], '')}" for k, v in means)

    def plot(self) -> Tensor:
        panels = ({k: self.series[k] for k in names if k in self.series} for names in PANELS)
        turning = self.angles[-1] >= 5
        x = self.angles if turning else np.arange(len(self.angles))
        return chart(x, "degrees turned" if turning else "frame", list(filter(None, panels)))
