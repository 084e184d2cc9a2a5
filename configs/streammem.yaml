# The memory of StreamMem; docs/presets.md says how it differs.
sampling:
  fps: 0.5
captions:
  enabled: false
words:
  enabled: false
latent:
  method: kv_eviction
  tokens: 6000
  frame_side: null
  segment: 8
