"""Split learning on a stack of independent runs. Nothing here knows about files or MLflow.

Every tensor has a leading run axis, and no operation mixes values along it.
"""
