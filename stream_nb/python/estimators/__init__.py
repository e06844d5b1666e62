"""What the estimators for scikit-learn and River share. Nothing here imports either library."""
