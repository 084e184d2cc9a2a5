"""Files, folders, robot logs and live feeds, read as upright frames with timestamps."""
