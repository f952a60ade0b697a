"""What each column holds, and how two values of that type compare."""
