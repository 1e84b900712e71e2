"""Expands studies into keyed nodes and jobs. Nothing here imports torch."""
