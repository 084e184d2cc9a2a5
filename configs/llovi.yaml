# The memory of LLoVi; docs/presets.md says how it differs.
episodic:
  longest_seconds: 8
words:
  enabled: false
agent:
  method: digest
  rounds: 1
answer:
  option_rotations: 4  # with text alone, a bias for one letter outweighs the evidence
