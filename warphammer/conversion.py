"""The one-time conversion of a download to a single bf16 or fp8 file."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from torch import nn

from .checkpoints import Checkpoint, Progress, Reader, Storage
from .errors import InputError
from .models.gen3c.weights import SIGNATURE, official, open_gen3c, skeleton
from .models.helios.network import Helios
from .models.helios.weights import open_helios


@dataclass(frozen=True, eq=False)
class Conversion:
    """A model whose headers have been read; `network` is empty and only names its tensors."""

    name: str
    checkpoint: Checkpoint
    network: nn.Module
    metadata: dict[str, str]

    @classmethod
    def of(cls, path: Path) -> "Conversion":
        if path.is_file() and SIGNATURE in Checkpoint([path], path.name, official).entries:
            checkpoint, shape = open_gen3c(path)
            return cls(
                "GEN3C" if path.stem == "model" else path.stem, checkpoint, skeleton(shape), {}
            )
        source = open_helios(path)
        name = path.name if path.is_dir() else path.stem
        return cls(name, source.checkpoint, Helios(source.shape), source.metadata)

    def __len__(self) -> int:
        return len(self.checkpoint.entries)

    def write(
        self,
        path: Path,
        storage: Storage,
        read: Reader = safetensors.torch.load_file,
        on_tensor: Progress | None = None,
    ) -> None:
        if path.suffix != ".safetensors":
            raise InputError(f"'{path.name}' must end in .safetensors.")
        if path.exists():
            raise InputError(f"'{path.name}' is there already. Load it, or delete it first.")
        self.checkpoint.convert(self.network, storage, path, self.metadata, read, on_tensor)
