# The memory of ReKV; docs/presets.md says how it differs.
sampling:
  fps: 0.5
gate:
  frame_change: 0
captions:
  enabled: false
words:
  enabled: false
latent:
  method: kv_retrieval
  tokens: 12544
  frame_side: null
  segment: 8
  slots: 64
  retrieved: 64
