"""Flight plans, judged before the flight with the flight's own policy.

A plan's items (`items`, read by `files`) become a route of legs (`route`, `flying`). Each leg bounds where the vehicle
is and when. `check` judges the routes of a team: `along` for rules on positions, and the engine itself for the rest.
"""
