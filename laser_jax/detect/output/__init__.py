"""What is written and drawn of a detector's results."""
