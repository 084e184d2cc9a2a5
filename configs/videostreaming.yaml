# The memory of VideoStreaming; docs/presets.md says how it differs.
gate:
  frame_change: 0
captions:
  enabled: false
words:
  enabled: false
latent:
  method: clip_retrieval
  tokens: 256
  segment: 16
  slot_side: 2
  retrieved: 4
