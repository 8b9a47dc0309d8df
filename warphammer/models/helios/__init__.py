"""Helios, and the Warp-as-History recipe for steering it."""
