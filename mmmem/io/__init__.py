"""Plumbing that every layer shares: files, images, times, the terminal and threads."""
