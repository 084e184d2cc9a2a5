# The memory of VideoAgent; docs/presets.md says how it differs.
episodic:
  longest_seconds: 8
words:
  enabled: false
agent:
  method: frame_search
  rounds: 3
