"""One viewing angle per sequence: 0 walks toward the camera, 90 to image left, 180 away, 270 to the right."""
