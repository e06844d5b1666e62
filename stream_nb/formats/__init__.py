"""Users' objects, files, frames, change events and Avro, read as checked records."""
