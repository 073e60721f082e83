"""`gub-next`: a network over the latest events, blended with what the log says right now."""
