"""What all training shares: random streams, SGD, repeatable rounding and checked loading."""
