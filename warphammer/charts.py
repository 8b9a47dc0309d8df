"""Line charts, as pictures."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

WIDTH, HEIGHT = 720, 250  # of a panel
LEFT, RIGHT, TOP, BOTTOM = 62, 22, 34, 40
COLOURS = ("#6cb6ff", "#ffc145", "#3ddc84", "#ff5d73")

Lines = Mapping[str, Sequence[float] | np.ndarray]


def chart(x: np.ndarray, label: str, panels: Sequence[Lines]) -> Tensor:
    """(H, W, 3) in 0..1: the panels one above another, each with its lines against `x`."""
    return torch.from_numpy(np.vstack([_panel(x, label, lines) for lines in panels])) / 255


def _panel(x: np.ndarray, label: str, lines: Lines) -> np.ndarray:
    picture = Image.new("RGB", (WIDTH, HEIGHT), (24, 24, 28))
    pen, values = ImageDraw.Draw(picture), np.array(list(lines.values()), float)
    columns, rows = _ticks(x, 8), _ticks(values[np.isfinite(values)], 4)

    def across(value: np.ndarray) -> np.ndarray:
        return np.interp(value, columns[[0, -1]], [LEFT, WIDTH - RIGHT])

    def down(value: np.ndarray) -> np.ndarray:
        return np.interp(value, rows[[0, -1]], [HEIGHT - BOTTOM, TOP])

    for tick, place in zip(rows, down(rows), strict=True):
        pen.line([LEFT, place, WIDTH - RIGHT, place], "#3a3a42")
        pen.text((LEFT - 8, place), f"{tick:g}", "#bbb", anchor="rm", font_size=13)
    for tick, place in zip(columns, across(columns), strict=True):
        pen.text((place, HEIGHT - BOTTOM + 5), f"{tick:g}", "#bbb", anchor="mt", font_size=13)
    pen.text((WIDTH / 2, HEIGHT - 3), label, "#bbb", anchor="mb", font_size=13)
    start = float(LEFT)
    for name, line, colour in zip(lines, values, COLOURS, strict=False):
        points = np.column_stack([across(x), down(line)])[np.isfinite(line)]
        pen.line(points.ravel().tolist(), colour, 2)
        pen.text((start, 6), name, colour, font_size=15)
        start += pen.textlength(name, font_size=15) + 24
    return np.asarray(picture)


def _ticks(values: np.ndarray, count: int) -> np.ndarray:
    """About that many round numbers, which span the values."""
    low, high = (values.min(), values.max()) if values.size else (0, 1)
    wanted = max(high - low, 0.01 * abs(high), 1e-3) / count
    steps = 10 ** np.floor(np.log10(wanted)) * np.array([1, 2, 5, 10])
    step = steps[steps >= wanted][0]
    first = np.floor(low / step)
    return step * np.arange(first, max(np.ceil(high / step), first + 1) + 1)
