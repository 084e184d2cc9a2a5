# The memory of VideoLLaMB; docs/presets.md says how it differs.
gate:
  frame_change: 0
captions:
  enabled: false
words:
  enabled: false
latent:
  method: recurrent
  tokens: 384
  segment: 16
  slot_side: 4
  slots: 32
  policy: learned
  recent: 4
  retrieved: 4
