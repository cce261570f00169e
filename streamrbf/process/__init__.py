"""Tools for plants. Each has a folder, and so a compile cache, of its own."""
