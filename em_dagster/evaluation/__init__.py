"""Quality metrics, estimated by the model or measured against a known truth."""
