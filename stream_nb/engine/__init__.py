"""One model as a process uses it."""
