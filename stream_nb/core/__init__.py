"""What every package shares: records, batches, errors, bounds and the options."""
