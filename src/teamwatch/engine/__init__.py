"""Policy times evidence gives verdicts. There is no file, socket, thread, clock or model here.

Events are filed in *views*, one for each selector and key. Judging a trigger only reads the views, so it gives the
same answer whenever it is asked of the same evidence. Numbers are intervals and truth has three values, and every
value covers all the histories that fit the evidence: so True is a breach in all of them, and False in none.

`driver.py` decides what to judge and when, and `table.py` holds what is known of each rule.
"""
