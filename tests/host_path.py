"""Where the tests find ComfyUI."""

import os
from pathlib import Path

PACK = Path(__file__).resolve().parents[1]


def find_host():
    places = [
        os.environ.get("COMFYUI_PATH"),
        PACK.parent.parent,
        Path.home() / ".cache" / "comfyui",
    ]
    return next((Path(p) for p in places if p and Path(p, "comfy", "cli_args.py").exists()), None)
