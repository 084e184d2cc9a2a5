"""Care of a memory as a whole: checking, backing up, merging and reindexing."""
