"""Values, times and tables as users hold them, and as the kernels take them."""
