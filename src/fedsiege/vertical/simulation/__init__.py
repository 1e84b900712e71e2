"""What only a simulation can do, as it sees both sides: white-box attacks, streams and scores."""
