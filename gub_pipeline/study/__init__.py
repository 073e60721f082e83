"""The GUB paper's experiments on any log, tuning, and the report."""
