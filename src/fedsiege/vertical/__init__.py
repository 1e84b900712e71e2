"""Split learning on a stack of independent runs. Nothing here knows about the store or MLflow.

Every tensor has a leading run axis, and no operation mixes values along it. `party/` and `server/`
never import each other: `protocol.py` has all that passes between them.
"""
