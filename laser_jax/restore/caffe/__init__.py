"""Caffe's solver, net and weight files."""
