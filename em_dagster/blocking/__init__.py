"""The few pairs worth scoring, found without comparing everything with everything."""
