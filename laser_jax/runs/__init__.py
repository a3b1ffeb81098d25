"""What training stores: the run's folder, its checkpoints, metrics and splits, and the upgrade of older runs."""
