"""Starting from history: the classical batch methods, on the network that learns online."""
