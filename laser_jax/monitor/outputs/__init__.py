"""One module for each place that states go to. None of them may keep the watcher waiting."""
