"""How much a clip can teach, in the terms of Warp-as-History's appendix D."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ..geometry.cameras import Size
from .windows import Clip, Window

WINDOWS = 6
# The paper's best sources hide 10% to 32% and turn 3 to 12 degrees. Poor ones hide 1%, or turn 29.
LEAST_INVISIBLE, MOST_INVISIBLE, MOST_ROTATION, LEAST_PARALLAX = 0.03, 0.55, 25, 0.4


@dataclass(frozen=True)
class Report:
    """Means over a window's frames, against its first: the `invisible` share of the warp, and
    degrees of `rotation` and of `parallax` between near and far things."""

    frames: int
    size: Size
    invisible: float
    rotation: float
    parallax: float

    @classmethod
    def of(cls, clip: Clip, device: torch.device) -> "Report":
        openings = clip.openings(1) + clip.openings(-1)
        chosen = np.unique(np.linspace(0, len(openings) - 1, WINDOWS).astype(int))
        means = np.mean([_measures(clip, openings[index], device) for index in chosen], 0)
        return cls(len(clip), clip.size, *means.tolist())

    def __str__(self) -> str:
        remarks = {
            "Warning: it would teach little. The camera stays on one spot, as on a tripod; use a "
            "shot in which it travels.": self.parallax < LEAST_PARALLAX,
            "Warning: it would teach little. The camera uncovers almost nothing; use a faster "
            "move.": self.parallax >= LEAST_PARALLAX and self.invisible < LEAST_INVISIBLE,
            "Warning: the move is wilder than the paper's good sources. Use a gentler one.": (
                self.invisible > MOST_INVISIBLE or self.rotation > MOST_ROTATION
            ),
            "It is upright, and trains upright; Helios knows wide video best.": (
                self.size.height > self.size.width
            ),
        }
        figures = (
            f"{self.frames} frames at {self.size.width}x{self.size.height}: {self.invisible:.0%} "
            f"invisible, rotation {self.rotation:.1f} degrees, parallax {self.parallax:.1f}."
        )
        return " ".join([figures, *(text for text, holds in remarks.items() if holds)])


def _measures(clip: Clip, window: Window, device: torch.device) -> tuple[float, float, float]:
    masks = clip.history(window).warp.pictures(slice(None, None, 4), device)[1]
    view, poses = clip.view(window.start), clip.path.poses[window.frames.tolist()].double()
    moves = (poses[0].inverse() @ poses).numpy()
    far, near = np.quantile(1 / view.depth.numpy(), [0.05, 0.95])
    shifts = np.arctan(np.linalg.norm(moves[:, :3, 3], axis=1) * (near - far))
    turns = Rotation.from_matrix(moves[:, :3, :3]).magnitude()
    return 1 - float(masks.mean()), np.degrees(turns.mean()), np.degrees(shifts.mean())
