"""Typed settings, and the files that hold them. Nothing here imports torch."""
