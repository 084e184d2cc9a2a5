"""Ingest on a Ray cluster, which writes pieces of recordings in parallel."""
