"""The memory as tools for a large model, and the planner that lets such a model call them."""
