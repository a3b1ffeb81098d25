"""Restoration data: pairs, clean images and Caffe's patches, behind the one interface in `dataset.py`."""
