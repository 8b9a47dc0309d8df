"""Keyframed paths, and new paths from old ones."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scenes import Scene

from warphammer.errors import InputError
from warphammer.geometry import editing, paths
from warphammer.geometry.keyframes import Key, Script
from warphammer.geometry.subject import Subject

SCENE = Scene(aside=0.3, roll=5)
SUBJECT = Subject(SCENE.centre, SCENE.up)


def poses(move, frames=9):
    times = np.linspace(0, 1, frames)[:, None]
    return move(SUBJECT, times).cameras(torch.tensor(SCENE.k).float(), SCENE.size).poses


def test_a_stored_version_1_path_is_the_true_orbit():
    script = Script.parse('{"version":1,"keys":[{"time":0.5,"orbit":135},{"time":1,"orbit":270}]}')
    assert (poses(script.move) - SCENE.orbit(*np.linspace(0, 270, 9)).poses).abs().max() < 1e-5


@pytest.mark.parametrize("seed", range(10))
def test_a_dragged_key_is_reached_and_survives_as_text(seed):
    random = np.random.default_rng(seed)
    keys = tuple(Key(time, *random.uniform(-60, 60, 2).tolist()) for time in (0.25, 0.5, 1))
    place = SCENE.centre + 2 * random.normal(size=3)
    script = Script.parse(Script(keys).placed(SUBJECT, 1, place).text())
    found = poses(script.move)
    assert np.abs(found[4, :3, 3].numpy() - place).max() < 1e-3
    assert torch.allclose(found[0], torch.eye(4), atol=1e-6)
    assert torch.allclose(poses(script.inserted(SUBJECT, 0.75).move)[6], found[6], atol=1e-4)


@pytest.mark.parametrize(
    "move",
    [paths.orbit(720, 20, 0.7), paths.spiral(), paths.dolly_zoom(), paths.crane(), paths.pan()],
)
def test_a_preset_becomes_keys_that_follow_it(move):
    assert (poses(Script().traced(SUBJECT, move).move, 50) - poses(move, 50)).abs().max() < 0.03


@pytest.mark.parametrize(
    "text",
    [
        *("[", "[]", "null", "[" * 9999, '{"version":2}', '{"version":1,"pivot":[2,0]}'),
        *(
            f'{{"version":1,"keys":[{keys}]}}'
            for keys in ("3", '{"time":1,"orbit":NaN}', '{"time":1},{"time":1}', '{"x":1}')
        ),
    ],
    ids=lambda text: text[:50],
)
def test_a_bad_path_is_named(text):
    with pytest.raises(InputError):
        Script.parse(text)


def test_chain_reverse_and_retime_equal_the_true_orbits():
    there = SCENE.orbit(0, 20, 40, 60)
    for made, degrees, slack in (
        (editing.chained(there, there), range(0, 121, 20), 1e-5),
        (editing.backwards(there), (0, -20, -40, -60), 1e-5),
        (editing.retimed(there, 7), range(0, 61, 10), 2e-3),
    ):
        assert (made.poses - SCENE.orbit(*degrees).poses).abs().max() < slack
    lenses = there.intrinsics.clone()
    lenses[-1, :2, :2] *= 2
    zoom = replace(there, intrinsics=lenses)
    assert editing.chained(zoom, zoom).intrinsics[-1, 0, 0] == 4 * SCENE.focal
