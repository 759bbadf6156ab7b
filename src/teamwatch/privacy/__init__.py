"""The key that hides what a policy calls private: keyed hashes for the record, and encryption for data that waits."""
