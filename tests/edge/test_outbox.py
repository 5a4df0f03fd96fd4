import subprocess
import sys

import pytest

from edgesift import OutboxError
from edgesift_edge.outbox import Outbox


def waiting(outbox, max_bytes=1000):
    return outbox.oldest(answered=False, count=10, max_bytes=max_bytes)


def test_entries_and_answers_outlive_the_process(tmp_path):
    outbox = Outbox(tmp_path, 1000)
    for number in range(3):
        outbox.add(number, b"sample %d" % number)
    first, second, third = waiting(outbox)
    outbox.settle([(first, None), (second, b"answer")])
    outbox.close()
    outbox = Outbox(tmp_path, 1000)
    assert (outbox.waiting, outbox.answered) == (1, 1)
    assert waiting(outbox) == [third]
    assert [entry.message for entry in outbox.oldest(answered=True, count=9, max_bytes=9)] == [b"answer"]


def test_a_full_outbox_keeps_the_old_and_has_room_again_later(tmp_path):
    outbox = Outbox(tmp_path, 10)
    outbox.add(0, b"12345678")
    with pytest.raises(OutboxError, match="full"):
        outbox.add(0, b"123")
    (entry,) = waiting(outbox, max_bytes=1)
    outbox.settle([(entry, None)])
    outbox.add(0, b"1234567890")


def test_it_is_private_and_has_one_holder(tmp_path):
    outbox = Outbox(tmp_path / "new", 10)
    outbox.add(0, b"1")
    assert not any(path.stat().st_mode & 0o077 for path in (tmp_path / "new", *(tmp_path / "new").iterdir()))
    with pytest.raises(OutboxError, match="in use"):
        Outbox(tmp_path / "new", 10)


def test_a_forked_child_that_exits_costs_the_parent_nothing(tmp_path):
    script = """if True:
        import os, pathlib, sys
        from edgesift_edge.outbox import Outbox
        outbox = Outbox(pathlib.Path(sys.argv[1]), 100)
        outbox.add(0, b"before")
        if not os.fork():
            sys.exit()
        os.wait()
        outbox.add(0, b"after")
        os._exit(0)
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert [entry.message for entry in waiting(Outbox(tmp_path, 100))] == [b"before", b"after"]
