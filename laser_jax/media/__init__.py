"""Files, images and video, in and out."""
