"""A user's tables: typed columns, one join, one encoder for each party, and the splits."""
