"""How well a model labels records whose labels are known."""
