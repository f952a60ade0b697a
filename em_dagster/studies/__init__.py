"""The two papers' tables: the partitions that each needs, and the functions that compute them."""
