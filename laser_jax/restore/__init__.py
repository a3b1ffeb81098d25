"""Learning an image-to-image mapping from pairs."""
