"""Blocking: finding the few pairs worth scoring, without comparing every record with every other."""
