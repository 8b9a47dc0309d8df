"""Finding the photo's object and completing it in 3D."""
