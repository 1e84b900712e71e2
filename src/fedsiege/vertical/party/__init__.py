"""A party's side of split learning. It holds features, and never sees a label."""
