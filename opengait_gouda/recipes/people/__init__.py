"""Finding the people in an unlabelled target, and solving a last layer that tells them apart."""
