import shutil
import subprocess
import sys
from random import Random

import pytest

from edgesift import OutboxError
from edgesift_edge.outbox import Entry, Outbox


def waiting(outbox, max_bytes=10**9):
    return outbox.unsent(1000, max_bytes)


def test_entries_and_answers_outlive_the_process(tmp_path):
    outbox = Outbox(tmp_path, 1000)
    for number in range(3):
        outbox.add(Entry(number, b"sample %d" % number, start=number, end=9))
    first, second, third = waiting(outbox)
    outbox.settle([(first, None), (second, b"answer")])
    outbox.close()
    outbox = Outbox(tmp_path, 1000)
    assert (outbox.waiting, outbox.answered) == (1, 1)
    assert waiting(outbox) == [third]
    assert [(entry.message, entry.start) for entry in outbox.answers(9)] == [(b"answer", 1)]


def test_a_full_outbox_keeps_the_old_and_has_room_again_later(tmp_path):
    outbox = Outbox(tmp_path, 10)
    outbox.add(Entry(0, b"12345678"))
    with pytest.raises(OutboxError, match="full"):
        outbox.add(Entry(0, b"123"))
    (entry,) = waiting(outbox, max_bytes=1)
    outbox.settle([(entry, None)])
    outbox.add(Entry(0, b"1234567890"))


def filled(folder, count=200):
    outbox = Outbox(folder, 10**9)
    messages = [b"%03d" % number * 300 for number in range(count)]
    for message in messages:
        outbox.add(Entry(0, message))
    return outbox, messages


@pytest.mark.parametrize("seed", range(8))
def test_a_torn_page_or_a_cut_file_costs_only_what_was_there_and_that_is_counted(tmp_path, seed):
    outbox, messages = filled(tmp_path)
    outbox.close()
    random, file = Random(seed), tmp_path / "outbox.sqlite"
    content = file.read_bytes()
    at = 4096 * random.randrange(7, len(content) // 4096)
    file.write_bytes(content[:-5000] if seed < 2 else content[:at] + random.randbytes(4096) + content[at + 4096 :])
    outbox = Outbox(tmp_path, 10**9)
    left = [entry.message for entry in waiting(outbox)]
    assert set(left) <= set(messages)
    assert 0 < outbox.lost == 200 - len(left) <= 8
    outbox.add(Entry(0, b"new"))
    assert outbox.waiting == len(left) + 1


def test_a_file_of_garbage_is_replaced_and_counted(tmp_path):
    (tmp_path / "outbox.sqlite").write_bytes(b"garbage" * 999)
    outbox = Outbox(tmp_path, 99)
    outbox.add(Entry(0, b"new"))
    assert (outbox.lost, outbox.waiting) == (1, 1)


def test_a_write_that_power_cut_short_leaves_the_earlier_ones(tmp_path):
    _, messages = filled(tmp_path / "live", 20)
    copy = shutil.copytree(tmp_path / "live", tmp_path / "after")
    log = copy / "outbox.sqlite-wal"
    log.write_bytes(log.read_bytes()[:-1000])
    assert [entry.message for entry in waiting(Outbox(copy, 10**9))] == messages[:-1]


def test_it_is_private_and_has_one_holder(tmp_path):
    outbox = Outbox(tmp_path / "new", 10)
    outbox.add(Entry(0, b"1"))
    assert not any(path.stat().st_mode & 0o077 for path in (tmp_path / "new", *(tmp_path / "new").iterdir()))
    with pytest.raises(OutboxError, match="in use"):
        Outbox(tmp_path / "new", 10)


def test_a_forked_child_that_exits_costs_the_parent_nothing(tmp_path):
    script = """if True:
        import os, pathlib, sys
        from edgesift_edge.outbox import Entry, Outbox
        outbox = Outbox(pathlib.Path(sys.argv[1]), 100)
        outbox.add(Entry(0, b"before"))
        if not os.fork():
            sys.exit()
        os.wait()
        outbox.add(Entry(0, b"after"))
        os._exit(0)
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert [entry.message for entry in waiting(Outbox(tmp_path, 100))] == [b"before", b"after"]


def test_an_outbox_that_is_not_durable_still_outlives_a_crash(tmp_path):
    script = (
        "import os, pathlib, sys; from edgesift_edge.outbox import Entry, Outbox;"
        "box = Outbox(pathlib.Path(sys.argv[1]), 100, durable=False); box.add(Entry(1, b'sample')); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert [entry.message for entry in waiting(Outbox(tmp_path, 100))] == [b"sample"]
