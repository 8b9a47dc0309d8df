"""Preset camera moves. Distances are fractions of the camera's distance to the subject."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ..errors import InputError
from ..limits import check_frames
from .cache import Cache
from .cameras import DEFAULT_FPS, CameraPath, Size
from .subject import Subject, find_subject

EASINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda t: t,
    "ease in-out": lambda t: (1 - np.cos(np.pi * t)) / 2,
    "ease in": lambda t: 1 - np.cos(np.pi * t / 2),
    "ease out": lambda t: np.sin(np.pi * t / 2),
}


@dataclass(frozen=True, eq=False)
class Track:
    """The camera at each moment: its `turn` from the photo's, `position` (T, 3) and `zoom`."""

    turn: Rotation
    position: np.ndarray
    zoom: np.ndarray | float = 1.0

    def cameras(self, intrinsics: torch.Tensor, size: Size) -> CameraPath:
        """For a photo with these `intrinsics` and this `size`."""
        poses = np.tile(np.eye(4), (len(self.position), 1, 1))
        poses[:, :3, :3], poses[:, :3, 3] = self.turn.as_matrix(), self.position
        lenses = np.tile(intrinsics.cpu().numpy(), (len(poses), 1, 1))
        lenses[:, :2, :2] *= np.reshape(self.zoom, (-1, 1, 1))
        return CameraPath(torch.from_numpy(poses).float(), torch.from_numpy(lenses), size)


# A move takes the subject and each frame's progress (T, 1), which runs from 0 to 1.
Move = Callable[[Subject, np.ndarray], Track]


def orbit(angle: float = 360, elevation: float = 0, radius: float = 1) -> Move:
    """Circle the subject by `angle` degrees, to the right; rise by `elevation` degrees and end at
    `radius` times the distance. The subject keeps its place in the frame."""
    if not radius > 0:
        raise InputError(f"The orbit's end radius is {radius}. It must be above 0.")

    def move(subject: Subject, t: np.ndarray) -> Track:
        turn = orbit_turn(subject, subject.pivot, angle * t, elevation * t)
        return Track(turn, subject.pivot - turn.apply(subject.pivot) * (1 + (radius - 1) * t))

    return move


def spiral(radius: float = 0.15, turns: float = 1, distance: float = 0.2) -> Move:
    """Corkscrew `distance` towards the subject, looking at it, out to `radius` and back."""
    _check_approach(distance)

    def move(subject: Subject, t: np.ndarray) -> Track:
        swing = np.degrees(np.arctan(radius * np.sin(np.pi * t)))
        phase = 2 * np.pi * turns * t
        turn = orbit_turn(subject, subject.pivot, swing * np.cos(phase), swing * np.sin(phase))
        return Track(turn, subject.pivot - turn.apply(subject.pivot) * (1 - distance * t))

    return move


def dolly(distance: float = 0.4) -> Move:
    """Move towards the subject, or away from it if `distance` is negative."""
    _check_approach(distance)
    return lambda subject, t: Track(Rotation.identity(len(t)), subject.pivot * distance * t)


def dolly_zoom(distance: float = 0.4) -> Move:
    """Dolly, while the lens keeps the subject at its size and place."""
    _check_approach(distance)

    def move(subject: Subject, t: np.ndarray) -> Track:
        ahead = np.array([0, 0, subject.pivot[2]])
        return Track(Rotation.identity(len(t)), ahead * distance * t, 1 - distance * t)

    return move


def truck(distance: float = 0.3, follow: bool = False) -> Move:
    """Slide to the right, level with the ground. With `follow`, turn to keep the subject."""
    return _slide(distance, follow, lambda subject: right_of(subject, np.array([0, 0, 1])))


def crane(distance: float = 0.3, follow: bool = True) -> Move:
    """Rise straight up. With `follow`, tilt to keep the subject."""
    return _slide(distance, follow, lambda subject: subject.up)


def pan(angle: float = 20, tilt: float = 0) -> Move:
    """Turn on the spot: `angle` degrees to the right and `tilt` degrees up."""

    def move(subject: Subject, t: np.ndarray) -> Track:
        return Track(
            orbit_turn(subject, np.array([0, 0, 1]), -angle * t, -tilt * t), np.zeros((len(t), 3))
        )

    return move


def camera_path(
    cache: Cache,
    move: Move,
    frames: int,
    size: Size | None = None,
    fps: float = DEFAULT_FPS,
    easing: str = "linear",
    subject: Subject | None = None,
) -> CameraPath:
    """`frames` cameras along `move`. The first is the photo's, and the last ends the move."""
    check_frames(frames)
    photo, times = cache.photo, EASINGS[easing](np.linspace(0, 1, frames))
    track = move(subject or find_subject(cache), times[:, None])
    path = replace(track.cameras(photo.intrinsics, photo.size), fps=fps, depth=photo.median_depth)
    return path.framed(size or path.size)


def _slide(distance: float, follow: bool, direction: Callable[[Subject], np.ndarray]) -> Move:
    def move(subject: Subject, t: np.ndarray) -> Track:
        position = direction(subject) * math.hypot(*subject.pivot) * distance * t
        if not follow:
            return Track(Rotation.identity(len(t)), position)
        sight = subject.pivot - position
        right = right_of(subject, subject.pivot)
        ahead = np.cross(subject.up, right)
        heading = np.arctan2(-sight @ right, sight @ ahead)
        dip = np.arcsin(-sight @ subject.up / np.linalg.norm(sight, axis=1))
        heading, dip = np.degrees([heading, dip - dip[0]])[..., None]
        return Track(orbit_turn(subject, subject.pivot, heading, dip), position)

    return move


def orbit_turn(subject: Subject, sight: np.ndarray, left: np.ndarray, down: np.ndarray) -> Rotation:
    """Tilt a line of `sight` down, then swing it to the left about the vertical; in degrees."""
    if not (np.isfinite(left).all() and np.isfinite(down).all()):
        raise InputError("A camera angle is NaN or infinite. Give it in degrees.")
    swing = Rotation.from_rotvec(subject.up * left, degrees=True)
    return swing * Rotation.from_rotvec(-right_of(subject, sight) * down, degrees=True)


def right_of(subject: Subject, sight: np.ndarray) -> np.ndarray:
    right = np.cross(sight, subject.up)
    return right / np.linalg.norm(right)


def _check_approach(distance: float) -> None:
    if not distance < 1:
        raise InputError(f"A distance of {distance} reaches the subject. It must be below 1.")
