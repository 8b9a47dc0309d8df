"""Camera moves from keyframes. A key is relative to the photo's camera and its subject, so a path
suits any photo."""

import json
from dataclasses import asdict, astuple, dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from ..errors import InputError
from .paths import EASINGS, Move, Track, orbit_turn, right_of
from .subject import Subject

VERSION, MAX_KEYS, MAX_TEXT = 1, 200, 100_000
RANGES = {
    "time": (0, 1),
    "orbit": (-36_000, 36_000),
    "rise": (-180, 180),
    "distance": (0.01, 100),
    "pan": (-36_000, 36_000),
    "tilt": (-180, 180),
    "roll": (-36_000, 36_000),
    "zoom": (0.05, 20),
}


@dataclass(frozen=True)
class Key:
    """At `time`, the camera has gone `orbit` degrees right and `rise` up about the pivot, to
    `distance` times as far. It then turns by `pan`, `tilt` and `roll` degrees. `easing` is for
    the way there.
    """

    time: float = 0
    orbit: float = 0
    rise: float = 0
    distance: float = 1
    pan: float = 0
    tilt: float = 0
    roll: float = 0
    zoom: float = 1
    easing: str = "linear"

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"A keyframe's {name} must be between {low} and {high}.")
        if self.easing not in EASINGS:
            raise InputError(f"A keyframe's easing must be one of: {', '.join(EASINGS)}.")


@dataclass(frozen=True)
class Script:
    """The `keys` after the photo's own, and a `pivot` as shares of its width and height."""

    keys: tuple[Key, ...] = ()
    pivot: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        times = [0, *(key.time for key in self.keys)]
        if len(self.keys) > MAX_KEYS or any(b - a < 1e-6 for a, b in pairwise(times)):
            raise InputError(f"A path has at most {MAX_KEYS} keyframes, at rising times above 0.")
        if self.pivot is not None and (
            len(self.pivot) != 2 or not all(0 <= x <= 1 for x in self.pivot)
        ):
            raise InputError("A path's pivot is two numbers between 0 and 1.")

    @classmethod
    def parse(cls, text: str) -> "Script":
        if len(text) > MAX_TEXT:
            raise InputError(f"The path is longer than {MAX_TEXT:,} characters.")
        try:
            content = json.loads(text.strip() or '{"version": 1}')
            if content["version"] > VERSION:
                raise InputError("A later WarpHammer made this path. Update WarpHammer.")
            pivot = content.get("pivot")
            return cls(tuple(Key(**key) for key in content.get("keys", ())), pivot and tuple(pivot))
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(
                f"The path is not the camera editor's JSON ({error}). Clear it."
            ) from error

    def text(self) -> str:
        """With no more digits than matter, and without what is at its default."""
        rest = asdict(Key())
        keys = [
            {k: v if isinstance(v, str) else round(v, 4) for k, v in asdict(key).items()}
            for key in self.keys
        ]
        keys = [{k: v for k, v in key.items() if v != rest[k]} for key in keys]
        content = {"version": VERSION, "keys": keys} | ({"pivot": self.pivot} if self.pivot else {})
        return json.dumps(content, separators=(",", ":"))

    def move(self, subject: Subject, t: np.ndarray) -> Track:
        """A smooth curve through the keys that never overshoots one. It holds after the last."""
        keys = (Key(), *(self.keys or (Key(1),)))
        times, values = (
            np.array([key.time for key in keys]),
            np.array([astuple(key)[1:-1] for key in keys]),
        )
        now = t[:, 0].clip(0, times[-1])
        eased = now.copy()
        for before, key in pairwise(keys):
            within, span = (now > before.time) & (now < key.time), key.time - before.time
            eased[within] = before.time + span * EASINGS[key.easing](
                (now[within] - before.time) / span
            )
        orbit, rise, distance, pan, tilt, roll, zoom = PchipInterpolator(times, values)(eased).T[
            ..., None
        ]
        turn = orbit_turn(subject, subject.pivot, orbit, rise)
        aim = Rotation.from_euler("YXZ", np.hstack([pan, tilt, roll]), degrees=True)
        return Track(turn * aim, subject.pivot - turn.apply(subject.pivot) * distance, zoom)

    def placed(self, subject: Subject, index: int, position: np.ndarray) -> "Script":
        """With that key's camera at `position`, by the shortest way round."""
        key = self.keys[index]
        orbit, rise, distance = _bearings(subject, position[None])[0].tolist()
        orbit = key.orbit + (orbit - key.orbit + 180) % 360 - 180
        key = replace(
            key, orbit=orbit, rise=rise, distance=float(np.clip(distance, *RANGES["distance"]))
        )
        return replace(self, keys=(*self.keys[:index], key, *self.keys[index + 1 :]))

    def inserted(self, subject: Subject, time: float) -> "Script":
        """With a key at `time`, where the camera is then."""
        key = _keys(subject, self.move, np.linspace(0, time, 2000))[-1]
        return replace(self, keys=tuple(sorted((*self.keys, key), key=lambda each: each.time)))

    def traced(self, subject: Subject, move: Move) -> "Script":
        """With the fewest evenly spaced keys that follow `move` closely."""
        times = np.linspace(0, 1, 481)
        keys, truth = _keys(subject, move, times), move(subject, times[:, None])
        for count in (1, 2, 4, 8, 16, 32, 96):
            script = replace(self, keys=tuple(keys[480 // count :: 480 // count]))
            track = script.move(subject, times[:, None])
            stray = np.abs(track.position - truth.position).max() / np.linalg.norm(subject.pivot)
            if stray + (track.turn * truth.turn.inv()).magnitude().max() < 0.01:
                break
        return script


def _bearings(subject: Subject, positions: np.ndarray) -> np.ndarray:
    """The orbit, rise and distance (T, 3) of camera positions."""
    right, sights = (
        right_of(subject, subject.pivot),
        subject.pivot - np.vstack([[0, 0, 0], positions]),
    )
    lengths = np.linalg.norm(sights, axis=1) + 1e-12
    orbit = np.unwrap(np.arctan2(-sights @ right, sights @ np.cross(subject.up, right)))
    rise = np.arcsin(-sights @ subject.up / lengths)
    return np.column_stack([np.degrees(orbit), np.degrees(rise - rise[0]), lengths / lengths[0]])[
        1:
    ]


def _keys(subject: Subject, move: Move, times: np.ndarray) -> list[Key]:
    """A key for each of the `times`, which are close enough together to count whole turns by."""
    track = move(subject, times[:, None])
    places = _bearings(subject, track.position)
    aim = orbit_turn(subject, subject.pivot, places[:, :1], places[:, 1:2]).inv() * track.turn
    angles = np.degrees(np.unwrap(aim.as_euler("YXZ"), axis=0))
    zooms = np.broadcast_to(track.zoom, (len(times), 1))
    return [Key(*row) for row in np.column_stack([times, places, angles, zooms]).tolist()]
