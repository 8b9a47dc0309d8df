"""Cameras, paths, lifted views and caches. OpenCV axes; the photo's camera is the world."""
