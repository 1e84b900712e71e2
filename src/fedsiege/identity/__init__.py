"""Digests of code, settings and files, from which keys are made."""
