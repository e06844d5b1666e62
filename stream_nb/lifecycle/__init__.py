"""Seeing, undoing, erasing and rebuilding what a model has learned, beside live traffic."""
