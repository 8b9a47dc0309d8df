"""A camera LoRA for Helios from a few clips (Warp-as-History, section 3.3)."""
