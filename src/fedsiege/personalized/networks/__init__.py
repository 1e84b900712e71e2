"""Image classifiers, run as a stack of models. Each but `stack.py` defines `build`."""
