"""Everything that can be remembered, turned into upright, timed frames."""
