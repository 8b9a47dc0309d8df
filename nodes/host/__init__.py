"""All that the pack asks of ComfyUI beyond its node API."""
