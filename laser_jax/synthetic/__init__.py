"""The renderer and its TFDS builders."""
