"""From labelled polylines to training windows, and from the net's points to measured centre lines."""
