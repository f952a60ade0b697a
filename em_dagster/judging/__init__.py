"""Seg-Align: an SVM picks out the hard cases, and a judge is asked about those alone."""
