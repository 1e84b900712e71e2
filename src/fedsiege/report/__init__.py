"""Tables and figures, all derived from the store. Nothing here imports torch."""
