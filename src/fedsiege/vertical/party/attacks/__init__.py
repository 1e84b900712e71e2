"""One module for each attack in `settings/vertical/attacks.py`, with one subclass of `Attack`."""
