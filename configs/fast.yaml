# The visual tiers only: ingest never loads the video-LLM.
captions:
  enabled: false
words:
  enabled: false
