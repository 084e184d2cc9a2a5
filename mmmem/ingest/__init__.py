"""The write path: from sources and observed frames into the store."""
