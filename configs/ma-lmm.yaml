# MA-LMM's visual memory bank; docs/presets.md says how it differs.
gate:
  frame_change: 0
captions:
  enabled: false
words:
  enabled: false
latent:
  method: pyramid
  tokens: 1280
  slots: 20
  policy: token_merge
