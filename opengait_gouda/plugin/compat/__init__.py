"""Shims that let OpenGait start and end on any machine."""
