"""Frames as real cameras take them: a lit scene, laser light on its surfaces, and a camera's processing.

Every number passed to `rng` in this package is a range or a share, chosen by comparing rendered frames with real ones.
"""
