# For cameras: a small object in front of a fixed camera gets an embedding of its own.
gate:
  crops: 3
pictures:
  longest_side: 960
  quality: 75
encoder:
  batch_size: 2  # a file that is added meanwhile never holds the encoder for long
answer:
  recent_frames: 1  # each frame delays an answer about the present by over a second
captions:
  batch_size: 1
  max_tokens: 32
