# The memory of RMem; docs/presets.md says how it differs.
track:
  eviction: relevance
  frames: 7
