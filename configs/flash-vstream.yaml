# The memory of Flash-VStream; docs/presets.md says how it differs.
gate:
  frame_change: 0
captions:
  enabled: false
words:
  enabled: false
latent:
  method: pyramid
  tokens: 681
  recent: 1
  slots: 25
  slot_side: 4
  policy: kmeans
  gist_slots: 25
  retrieved: 3
