"""Finding a laser beam or spot in a frame."""
