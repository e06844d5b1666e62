"""Where a person's time is best spent: what to label next, and which labels to doubt."""
