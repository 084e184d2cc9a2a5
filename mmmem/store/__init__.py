"""The memory on disk: one SQLite database, with its tiers, index, budget and maintenance."""
