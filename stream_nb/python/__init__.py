"""The Python API: `Classifier`, and what the estimators share."""
