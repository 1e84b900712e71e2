"""The user's decision on a partner: the assessment, and predictions with its models."""
