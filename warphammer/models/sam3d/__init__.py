"""SAM 3D Objects, from a picture to a posed mesh, in plain torch."""
