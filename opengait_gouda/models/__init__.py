"""The bundled networks, trained on generated walkers only."""
