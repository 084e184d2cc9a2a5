# The memory of STM, held to a fixed size; docs/presets.md says how it differs.
track:
  eviction: oldest
  frames: 16
