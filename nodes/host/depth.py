"""Core's depth models, run through core's own nodes."""

from typing import Any

from torch import Tensor


def geometry(model: Any, image: Tensor, fov: float) -> dict[str, Any]:
    """The MOGE_GEOMETRY or DA3_GEOMETRY of an IMAGE, at those nodes' default settings."""
    import nodes as core

    if hasattr(model, "infer"):
        node = core.NODE_CLASS_MAPPINGS["MoGeInference"]
        return node.execute(model, image, 9, fov, 1, True, True)[0]
    node = core.NODE_CLASS_MAPPINGS["DA3Inference"]
    return node.execute(model, image, 504, "upper_bound_resize", {"mode": "mono"})[0]
