"""The settings of vertical studies."""
