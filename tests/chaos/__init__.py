"""Feedback through three learners while everything around them fails. `make chaos` runs the long version."""
