"""Paired differences between runs of one study, on the units that they share."""
