"""Stored runs as ordinary PyTorch modules, for `fedsiege.load_model`."""
