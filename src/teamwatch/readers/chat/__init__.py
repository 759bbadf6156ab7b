"""Transcripts: the logs of model APIs, coding agents and evaluations. Each is a self-contained mission.

A format turns its records into the `Text`, `Call` and `Result` acts of `transcript`. The rest is shared: `pairing`
finds each result's call, and `reader` names the missions, numbers the messages and reports what is missing.

To add a format:

1. Subclass `transcript.Format` in a module of its own, and list it in `reader.FORMATS` or `EVALUATION_FORMATS`.
2. In `recognises`, look at the file's `Head` for something that no other format has.
3. In `read`, get the data from `json_layout.read_values` (line by line, or item by item), `json_layout.read_document`
   (one large document) or `LogFile.on_disk` (an archive). Hand a `Broken` to `Turn.broken` or `Transcript.broken`.
4. Open each record with `Fields`, and give its `unread()` to the `Turn` or `Transcript`. `messages.read_message`
   reads a message in any model API's shape, and `messages.read_content` only its content.
5. Set `Result.failed` from the format's own signal, and leave it None only if there is none.
6. Set `Turn.used` on each turn that a model gave, if the format records usage.
"""
