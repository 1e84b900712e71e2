"""Stored runs in, numbers and findings out. Nothing here draws or formats a file."""
