"""A stored model read as classes, totals and settings, and the changes made to it as a whole."""
