from remit.broker.jetstream.stall import StallWatch
from remit.broker.jetstream.streams import Delivered


def alarms(*looks):
    """Each look is the deliveries on record and the time of the last one handed out. Gives those that raise alarm."""
    watch = StallWatch()
    return [n for n, (recorded, at) in enumerate(looks) if watch.is_stalled(Delivered(1, recorded, str(at)))]


def test_deliveries_that_never_get_on_record_are_a_stall_for_as_long_as_it_lasts():
    assert alarms(*((17, at) for at in range(8))) == [3, 6]


def test_looks_between_two_deliveries_neither_count_nor_forgive():
    assert alarms(*((17, at) for at in (0, 0, 1, 1, 1, 2, 2, 3))) == [7]


def test_an_idle_consumer_and_a_slow_record_are_no_stall():
    assert alarms(*[(17, 0)] * 10) == []
    assert alarms(*((at // 3, at) for at in range(30))) == []
