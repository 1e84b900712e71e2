"""Carries out jobs: reads parents from the store, computes, and stores the result."""
