"""Records live sources into a memory while it is queried, and fires alerts on what they show."""
