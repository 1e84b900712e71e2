"""Opens what earlier releases stored. No other module knows an old format.

Format 1  has no checksum over a record, and its results folders know only their files' sizes.
Format 2  stores notices and the audit's evidence as sentences, and has no index of models.
Format 3  is today's.

Nothing is rewritten on disk: `records.py` and `results.py` upgrade on reading.
"""
