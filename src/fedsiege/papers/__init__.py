"""What each paper reports, and how a study departs from it."""
