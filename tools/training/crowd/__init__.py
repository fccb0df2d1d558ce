"""The detailed walkers that the bundled gait model learns from. The package's simple ones serve the demo and tests."""
