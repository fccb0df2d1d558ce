"""The method itself: tensors in, tensors out. It knows no host and no file."""
