"""Values and keys that a schema registry describes, as JSON."""
