"""Complete template search: bounds, kernels, streaming search and index."""
