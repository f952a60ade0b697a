"""A job as steps with named inputs. The Python call runs them in order, and Dagster makes each an asset."""
