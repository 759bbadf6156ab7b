"""The console: one page for a finished log and for the live service.

An *overview* lists the missions' verdicts, and a *scene* is all that the page draws of one mission. Both are JSON:
written into the file, or fetched from the service. The scripts judge nothing, and put every text in as text.
"""

FORMAT_VERSION = 2
"""Of overviews and scenes."""
