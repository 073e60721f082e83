"""Lists for other programs: files and HTTP."""
