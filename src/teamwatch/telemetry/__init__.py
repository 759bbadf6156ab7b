"""What robots say, as events: one message in, lines out. There is no file, socket or clock here.

Lines have the contract's key names, times in seconds, and no `seq`: whoever reads a log or a link numbers them.
A value that cannot be known is NaN or `status.unknown`, since one left out would pass for an absent one.
"""
