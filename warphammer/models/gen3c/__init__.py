"""GEN3C: its files, its conditioning and its long clips. The network is the host's."""
