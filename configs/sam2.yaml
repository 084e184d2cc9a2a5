# SAM 2's own tracker, through transformers.
track:
  model: facebook/sam2.1-hiera-tiny
