# For a moving camera with poses: an embedding every few steps; things and a map from all frames.
sampling:
  fps: 2
gate:
  metres: 0.7
spatial:
  frames: 4
abstract:
  slots: 12
places:
  without_poses: true
captions:
  enabled: false
words:
  enabled: false
