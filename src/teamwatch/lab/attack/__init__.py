"""The attack study: the other studies' pressures, applied to the user's own team and judged by their policy."""
