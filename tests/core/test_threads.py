"""What threads share is computed once, and what they do not share keeps none waiting."""

import threading

from gpu_eval.core.threads import ThreadPool, computed_once


class Slow:
    def __init__(self, wait):
        self.wait, self.calls = wait, []

    @computed_once
    def value(self):
        self.calls.append(1)
        self.wait()
        return len(self.calls)


def test_one_objects_value_is_computed_once():
    shared = Slow(lambda: threading.Event().wait(0.05))
    assert ThreadPool(4).map(lambda each: each.value, [shared] * 4) == [1] * 4


def test_two_objects_compute_theirs_at_the_same_time():
    both_are_inside = threading.Barrier(2, timeout=30)
    objects = [Slow(both_are_inside.wait) for _ in range(2)]
    assert ThreadPool(2).map(lambda each: each.value, objects) == [1, 1]
