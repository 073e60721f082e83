"""What each stage does, as plain functions of a Run. The assets call these."""
