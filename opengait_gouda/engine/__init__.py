"""One adaptation run: recipes, stages, batches, checkpoint selection and resumable state."""
