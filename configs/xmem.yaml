# The memory of XMem; docs/tracking.md says how it differs.
track:
  eviction: consolidate
  frames: 10
  prototypes: 2048
