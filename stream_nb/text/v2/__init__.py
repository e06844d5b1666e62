"""Tokenizer version 2. Stored counts depend on its output, which never changes."""
