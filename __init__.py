"""ComfyUI's entry point."""

WEB_DIRECTORY = "js"


async def comfy_entrypoint() -> object:
    from .nodes import WarpHammer  # here, so that tools can import this folder without ComfyUI

    return WarpHammer()
