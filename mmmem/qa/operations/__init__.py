"""What the memory computes for each intent of a plan."""
