"""One photo to a dense warp along any camera path. See docs/library.md."""

__version__ = "0.1.0"
