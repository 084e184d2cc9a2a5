"""The FAISS index of a large memory. It is derived, and only proposes what to score exactly."""
