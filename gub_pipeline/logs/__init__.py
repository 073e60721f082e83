"""Finding log files and reading them into events, triples and item attributes."""
