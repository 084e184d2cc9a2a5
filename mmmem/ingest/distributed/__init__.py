"""Ingest at scale: an estimate, a first sketch, and pieces for a cluster."""
