"""The fault test: seeded missions over the real field path, while its parts are killed and its links fail."""
