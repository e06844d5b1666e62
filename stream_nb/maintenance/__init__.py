"""Changes to a model besides learning: expiry and tuning as they come due, and merge, prune and verify."""
