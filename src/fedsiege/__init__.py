"""fedsiege shows how federated learning stands up to a hostile participant.

The public surface is the `fedsiege` command, the settings and the result files. Every module of
this package is private and may change in any release.
"""

__all__: list[str] = []
