"""Compares memories on the same footage, questions and model."""
