# MemoNav: a graph of places that forgets the nodes with the least attention, and a global node.
sampling:
  fps: 2
gate:
  metres: 0.7
spatial:
  frames: 1
abstract:
  slots: 2
places:
  nodes: 48
  without_poses: true
  tokens: true
  global_node: true
things:
  tokens: 64
objects:
  proposer: null
captions:
  enabled: false
words:
  enabled: false
