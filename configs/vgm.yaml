# Visual Graph Memory: a graph of places, whose nodes are read after a graph convolution.
sampling:
  fps: 2
gate:
  metres: 0.7
spatial:
  frames: 1
abstract:
  slots: 2
places:
  nodes: 128
  without_poses: true
  forget: oldest
  tokens: true
things:
  tokens: 64
objects:
  proposer: null
captions:
  enabled: false
words:
  enabled: false
