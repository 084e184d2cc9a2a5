"""Agents that answer in rounds."""
