"""VGGT: the cameras and depth of several pictures at once."""
