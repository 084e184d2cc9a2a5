# The Scene Memory Transformer's memory: posed observations, shortened by farthest-point sampling.
sampling:
  fps: 2
gate:
  metres: 0.7
spatial:
  frames: 1
abstract:
  slots: 96
  policy: coreset
things:
  tokens: 64
objects:
  proposer: null
captions:
  enabled: false
words:
  enabled: false
