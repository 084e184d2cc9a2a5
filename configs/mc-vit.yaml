# The memory of MC-ViT; docs/presets.md says how it differs.
sampling:
  fps: 4
gate:
  frame_change: 0
captions:
  enabled: false
words:
  enabled: false
latent:
  method: token_clusters
  tokens: 2048
  segment: 16
  per_segment: 128
  slots: 15
  policy: kmeans
