"""What the user does to a memory by hand: notes, pins and forgetting."""
