"""Assets, checks, the sensor and the schedule. The only code that imports Dagster."""
