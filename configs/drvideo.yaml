# The memory of DrVideo; docs/presets.md says how it differs.
episodic:
  longest_seconds: 8
words:
  enabled: false
agent:
  method: document
  rounds: 2
answer:
  option_rotations: 4  # with text alone, a bias for one letter outweighs the evidence
