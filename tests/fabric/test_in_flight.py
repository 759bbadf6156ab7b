"""When a run of events is sent again, on a made-up clock."""

from teamwatch.fabric.flow_control import FIRST_WINDOW, InFlight, Pace


def sent(*lasts):
    in_flight = InFlight(Pace())
    for last in lasts:
        in_flight.mark_sent(in_flight.next(0, last), last, size=100, now=0)
    return in_flight


def test_each_repeat_waits_longer_up_to_a_limit():
    in_flight, now, waits = sent(5), 0, []
    for _ in range(6):
        waits.append(in_flight.next_due(now) - now)
        now += waits[-1]
        in_flight.mark_sent(in_flight.next(now, 5), 5, 100, now)
    assert waits == [1, 2, 4, 8, 8, 8]


def test_what_is_missing_goes_sooner_and_what_is_held_later():
    missing, held = sent(5), sent(5)
    missing.missing(2, 3)
    held.held(1, 5, now=0.1)
    assert 0 < missing.next_due(0) < sent(5).next_due(0) < held.next_due(0)
    assert (missing.bytes_in_flight(0), held.bytes_in_flight(0)) == (100, 0)


def test_held_runs_go_again_as_one():
    in_flight = sent(5, 9, 12)
    in_flight.held(1, 12, now=0.1)
    again = in_flight.next(100, 12)
    assert (again.first, again.last) == (1, 12)


def test_the_window_grows_on_a_long_link_and_shrinks_on_a_thin_one():
    long, thin = Pace(), Pace()
    for pace, seconds in ((long, [2, 2.1]), (thin, [0.1, 2.1])):
        pace.answered(0, seconds[0])
        pace.answered(FIRST_WINDOW, seconds[1])
    assert thin.window < FIRST_WINDOW < long.window


def test_an_answer_that_comes_only_after_a_repeat_buys_the_next_run_more_time():
    in_flight = sent(5)
    in_flight.mark_sent(in_flight.next(1, 5), 5, 100, now=1)
    in_flight.stored(1, 5, 1.5, holds=lambda first, last: False)
    in_flight.mark_sent(in_flight.next(2, 9), 9, 100, now=2)
    assert in_flight.next_due(2) == 4
