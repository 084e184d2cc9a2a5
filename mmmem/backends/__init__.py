"""Models, loaded on first use and shared. Nothing above this layer knows their libraries."""
