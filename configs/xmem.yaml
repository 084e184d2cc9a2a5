# The memory of XMem; docs/presets.md says how it differs.
track:
  eviction: consolidate
  frames: 10
  prototypes: 2048
