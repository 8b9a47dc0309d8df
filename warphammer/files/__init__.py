"""Reading and writing pictures, meshes, cameras, caches and videos."""
