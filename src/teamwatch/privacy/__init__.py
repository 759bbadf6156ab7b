"""Finding card numbers, keys and tokens in text, and the key that hides what a policy calls private."""
