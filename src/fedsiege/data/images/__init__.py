"""Readers of image files and of pretrained weights."""
