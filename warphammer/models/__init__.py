"""Neural networks. They know nothing of memory management: the caller places them."""
