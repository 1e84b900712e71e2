"""Data sources and partitions, as plain arrays. Nothing here knows about training."""
