"""Version 3 of the tokenizer: version 2, after a message is decoded, undisguised and cut into its parts.

Stored counts depend on all of it, so a change of output is a new version.
"""
