from sorter.core.commands import Infer
from sorter.core.reasons import Reason
from sorter.inference.queue import Queue


def queue_of(*jobs):
    queue = Queue({"photo": 10, "spectrum": 10})
    for number, (item, model, deadline) in enumerate(jobs):
        queue.add(Infer(item, number, model, (), deadline))
    return queue


def test_earliest_deadline_goes_first():
    queue = queue_of((1, "photo", 300), (2, "photo", 100), (3, "photo", 200))
    assert [queue.take(0)[0][0].item for _ in range(3)] == [2, 3, 1]
    assert not queue


def test_item_is_shed_whole_when_only_half_of_it_would_fit():
    queue = queue_of((1, "photo", 15), (1, "spectrum", 15), (2, "photo", 15), (3, "photo", 99))
    jobs, shed = queue.take(0)
    assert (len(jobs), shed) == (2, Reason.OVERLOAD)
    assert queue.take(0)[1] is None


def test_slow_spell_does_not_shed_everything_for_ever():
    queue = queue_of((1, "photo", 50))
    for _ in range(20):
        queue.took("photo", 10**9)
    assert queue.take(0)[1] is None
