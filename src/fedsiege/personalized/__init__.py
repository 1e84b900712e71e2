"""Personalized federated learning and evasion attacks on it (pFedDef). No files, no MLflow."""
