# The memory of MovieChat, in its version for LLaVA-OneVision; docs/presets.md says how it differs.
gate:
  frame_change: 0
captions:
  enabled: false
words:
  enabled: false
latent:
  method: short_and_long
  tokens: 4096
  segment: 18
  per_segment: 2
  slots: 64
  policy: alike_merge
