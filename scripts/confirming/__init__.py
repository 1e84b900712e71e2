"""The parts of `confirm.py`."""
