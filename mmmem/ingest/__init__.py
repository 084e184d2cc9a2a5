"""From sources and observed frames into the store."""
