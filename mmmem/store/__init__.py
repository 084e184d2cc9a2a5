"""One SQLite database per memory."""
