# The memory of STM, held to a fixed size; docs/tracking.md says how it differs.
track:
  eviction: oldest
  frames: 16
