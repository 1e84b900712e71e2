"""Finished nodes and checkpoints on disk. Neither Snakemake nor DVC owns the store."""
