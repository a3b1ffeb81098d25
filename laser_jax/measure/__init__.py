"""From pixels to millimetres: calibrating a rig of a camera and its lasers, and scanning with it."""
