"""Writing a model for another runtime."""
