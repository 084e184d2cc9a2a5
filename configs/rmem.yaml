# The memory of RMem; docs/tracking.md says how it differs.
track:
  eviction: relevance
  frames: 7
