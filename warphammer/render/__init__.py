"""From a cache and a camera path to pixels."""
