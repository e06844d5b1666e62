"""Counts to probabilities. Pure: no I/O and no clock."""
