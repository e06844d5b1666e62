"""Records to commits."""
