"""Tokenizer version 1. Stored counts depend on its output, which never changes."""
