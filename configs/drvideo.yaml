# The memory of DrVideo; docs/presets.md says how it differs.
episodic:
  longest_seconds: 8
words:
  enabled: false
agent:
  method: document
  rounds: 2
