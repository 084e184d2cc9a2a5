# The memory of LangRepo; docs/presets.md says how it differs.
episodic:
  longest_seconds: 8
words:
  enabled: false
agent:
  method: repository
  rounds: 1
