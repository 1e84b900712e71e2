"""A user's tables: read, joined, checked, split and turned into each party's features."""
