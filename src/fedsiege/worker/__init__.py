"""Carries out jobs: reads parents from the store, has the maths done on a device, and stores it.

Each task has a module with a function `carry_out`. `identity/tokens.py` lists them.
"""
