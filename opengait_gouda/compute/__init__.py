"""Processes, devices, and similarities a tile at a time."""
