"""Scripts that train the bundled networks and the benchmarks' sources."""
