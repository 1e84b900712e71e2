"""fedsiege shows how federated learning stands up to a hostile participant.

The public surface is the `fedsiege` command, the settings, the result files, the names below and
those of `fedsiege.extend`. Every other module is private and may change in any release.
"""

from fedsiege.api import assess, load_model, run_study
from fedsiege.errors import UserError

__all__ = ["UserError", "assess", "load_model", "run_study"]
