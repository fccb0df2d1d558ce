"""One run, whichever recipe it follows and whichever loop drives it."""
