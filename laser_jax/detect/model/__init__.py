"""The nets, and running them over a frame."""
