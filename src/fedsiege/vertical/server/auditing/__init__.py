"""The parts of the defense `audit`."""
