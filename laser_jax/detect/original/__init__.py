"""The original PyTorch detector, which regresses the points from the whole frame."""
