"""Making a training table, by running a detector on degraded or recorded frames."""
