"""SAM 3D's phases in turn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...errors import InputError
from ...geometry.mesh import Mesh
from ...geometry.similarity import Similarity
from ..vit import mixed_precision
from .inputs import Inputs
from .latents import CHANNELS
from .sparse import Voxels
from .structure import GRID, decode_pose, shell
from .surface import EMPTY, extract
from .weights import Sam3D

STEPS = 25
MAX_VOXELS = 100_000
WORKING_BYTES = 3 * 1024**3


@dataclass(frozen=True, eq=False)
class Structure:
    """Stage 1's result: the surface's `voxels`, and the `pose` of their cube in the camera."""

    voxels: Voxels
    pose: Similarity


@dataclass(frozen=True, eq=False)
class Pipeline:
    """`ready` is given each phase before it runs, to put it on its device."""

    model: Sam3D
    ready: Callable[[nn.Module], object] = lambda _: None
    on_step: Callable[[int], object] = lambda _: None

    def structures(
        self, views: Sequence[Inputs], steps: int, generator: torch.Generator
    ) -> list[Structure]:
        """One from the first view alone and, if there are more, one from all. None is empty."""
        with self._phase(self.model.structure_embedder) as embedder:
            tokens = [embedder(view) for view in views]
        with self._phase(self.model.structure_flow) as flow:
            noise, sizes = flow.noise(generator), sorted({1, len(views)})
            states = [flow.sample(noise, tokens[:size], steps, self.on_step) for size in sizes]
        with self._phase(self.model.occupancy) as occupancy:
            shells = [shell(occupancy(state)) for state in states]
        found = [
            Structure(Voxels(places, GRID), decode_pose(state, views[0]))
            for places, state in zip(shells, states, strict=True)
            if 0 < len(places) <= MAX_VOXELS
        ]
        if not found:
            raise InputError(EMPTY)
        return found

    def mesh(self, view: Inputs, voxels: Voxels, steps: int, generator: torch.Generator) -> Mesh:
        """In the model's own cube."""
        with self._phase(self.model.latent_embedder) as embedder:
            tokens: Tensor = embedder(view)
        with self._phase(self.model.latent_flow) as flow:
            noise = torch.randn(len(voxels), CHANNELS, generator=generator)
            latents = flow.sample(noise, voxels, tokens, steps, self.on_step)
        with self._phase(self.model.decoder) as decoder:
            values, cubes = decoder(latents, voxels)
        return extract(values, cubes)

    @contextmanager
    def _phase[Phase: nn.Module](self, phase: Phase) -> Iterator[Phase]:
        self.ready(phase)
        with mixed_precision(phase):
            yield phase
