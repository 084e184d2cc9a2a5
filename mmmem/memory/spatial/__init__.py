"""What a stream with poses adds: a graph of places, things, and an occupancy map."""
