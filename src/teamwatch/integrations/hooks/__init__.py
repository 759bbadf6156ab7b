"""The guard as a hook of coding agents, which are here called hosts.

    host → client.py → a private socket → resident.py → judge.py → LocalGuard

`hosts` has each one's protocol, `settings` installs the hook, and `status` looks for calls that it never saw.
"""
