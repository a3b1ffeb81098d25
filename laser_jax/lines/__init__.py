"""Curves in a picture: their geometry, the strips of pixels along them, smoothing and joining."""
