"""Wiring: drives a plan through Snakemake, or directly."""
