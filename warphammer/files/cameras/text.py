"""What the text formats share."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ...errors import InputError


def rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that is no comment."""
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if (fields := line.split()) and not fields[0].startswith("#"):
                yield number, fields


def numbers(fields: list[str], line: int) -> list[float]:
    try:
        return [float(field) for field in fields]
    except ValueError as error:
        raise InputError(
            f"Line {line}: {error}. Numbers are as 0.5, with spaces between."
        ) from error


def spelt(values: Iterable[float]) -> str:
    return " ".join(f"{value:.9g}" for value in values)


def lens(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


def lens_values(intrinsics: np.ndarray) -> list[float]:
    return intrinsics[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()


def frame_name(index: int) -> str:
    return f"frame_{index:05}.png"


def in_order(name: str) -> list[str | int]:
    """A sorting key that puts frame 9 before frame 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", name))]
