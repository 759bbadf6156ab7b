"""Places on the Earth (WGS 84): distances, and zones. It knows nothing of policies or evidence."""
