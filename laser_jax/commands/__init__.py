"""One file a verb: its flags, a call into the API, its printing."""
