import threading
from itertools import count

from wildtally.storage.threads import map_ahead


def test_work_within_work_ends_when_the_outermost_is_given_up():
    begun, ended, giving_up = threading.Event(), threading.Event(), threading.Event()

    def scan(scene):
        try:
            for _ in map_ahead(abs, count()) if scene else ():
                begun.set()
                if giving_up.is_set():
                    break
        finally:
            if scene:
                ended.set()

    scenes = map_ahead(scan, [0, 1], threads=2)
    next(scenes)
    assert begun.wait(30)
    scenes.close()
    has_ended = ended.wait(30)
    giving_up.set()
    assert has_ended
