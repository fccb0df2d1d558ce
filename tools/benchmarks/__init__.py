"""Named benchmark suites, and their stored results: python -m tools.benchmarks --help"""
