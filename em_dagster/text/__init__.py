"""Normal forms, tokens and escapes."""
