"""Large logs as columns, so that only the events which a verdict turns on become objects.

Nothing here judges. `decoding` and `intake` put plain lines into a `table`, and `numbering` checks their numbers there.
The engine then sees the same streams and series as ever, through sequences that make each event when it is asked for
(`index`). `screen` clears triggers wholesale. The one evaluator gets all the others, and alone accuses or doubts.
"""
