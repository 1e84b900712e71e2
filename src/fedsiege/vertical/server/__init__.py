"""The server's side of split learning. It holds the labels, and never sees a party's features."""
