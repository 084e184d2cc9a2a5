"""Follows one object: a memory of labelled patches, and the tracker that reads it."""
