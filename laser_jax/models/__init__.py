"""What training and prediction share: a saved model, layers, and code that is named by its import path."""
