"""Labelled frames: label formats, splits, training windows and their augmentation."""
