"""Stacked networks, one module for each name in `settings/vertical/networks.py`.

A stacked network is a module whose parameters and buffers all have a leading run axis. It maps
inputs [run, row, ...] to outputs [run, row, width]. Each module here defines `party` and `server`.
"""
