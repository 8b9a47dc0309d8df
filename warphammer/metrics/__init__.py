"""How well a video followed its camera path."""
