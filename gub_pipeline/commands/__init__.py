"""What each `gub` command does. cli.py imports only the one that was asked for."""
