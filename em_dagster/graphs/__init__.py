"""Collective alignment of two graphs, in rounds that use their edges as evidence."""
