"""The sensors, which start runs, send notifications and trim Dagster's history."""
