"""The two papers' tables, as graphs of parts that can each be computed and stored alone."""
