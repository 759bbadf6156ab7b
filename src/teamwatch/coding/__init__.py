"""Turns a coding agent's tool call into acts: programs run, files read, written and deleted, connections and pushes.

Nothing is run, and what cannot be told from the text becomes an unknown value or an act that may not happen. What a
script or a program's own code does inside is not seen.

| module | job |
|---|---|
| `tools`, `patches` | the way in: each host's tools, by name |
| `syntax`, `words` | a shell command as pipelines, and its words expanded |
| `shell`, `state`, `builtins` | follows the command, with its folder and variables |
| `launch` | picks what follows one program: the table, or code for shells, `find`, `xargs` and `tar` |
| `arguments`, `programs` | a command line, read and followed by its entry in `policy/programs.yaml` |
| `git`, `find`, `searches`, `inline_scripts` | what the table cannot say of some programs |
| `outputs` | what is known of a program's output, for substitutions and pipes |
| `effects`, `acts` | gathers the acts, with absolute paths |
"""
