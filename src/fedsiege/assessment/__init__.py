"""An assessment of partners: the request, the comparisons, the verdicts and the risks."""
