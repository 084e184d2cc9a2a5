"""Settings, presets, plug-ins and optional extras."""
