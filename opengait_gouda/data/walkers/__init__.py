"""Generated walkers: people whose identity, view and body shape are known, and who are nobody."""
