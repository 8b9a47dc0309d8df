"""How every file is read and written."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    if not path.is_file():
        raise InputError(f"The {what} '{path}' does not exist, or is not a file.")
    with parsing(path.name, what):
        yield


@contextmanager
def parsing(name: str, what: str) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into an error that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read the {what} '{name}': it is truncated, damaged or of another "
            f"format ({error}). Save or copy it again."
        ) from error


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """A scratch file or folder that replaces `path` only once it is whole."""
    path = path.resolve()
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            os.replace(scratch, path)
        finally:
            shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write '{path}': {error.strerror or error}.") from error
