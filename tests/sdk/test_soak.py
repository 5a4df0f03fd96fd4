import random
import subprocess
import sys
import time

import pytest

from edgesift_cloud import Server
from flaky_link import FlakyLink

CANDIDATES, KILLS = 10_000, 100

# Submits keys from a number on, and logs each once `submit` has returned and each answer that it is given.
DEVICE = """
import os, sys, time
from edgesift import Cascade
bundle, server, outbox, picture, log, first, last = sys.argv[1:]
log = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def answered(result):
    os.write(log, f"{result.status} {result.key} {result.event_id}\\n".encode())
with Cascade(bundle, server, outbox=outbox, on_result=answered) as cascade:
    for key in range(int(first), int(last)):
        answered(cascade.submit(picture, str(key)))
        print(key, flush=True)
    sys.exit(not cascade.flush(120) or bool(cascade.stats().failed))
"""


@pytest.mark.field
def test_no_candidate_is_lost_to_kills_restarts_and_cut_connections(picture_bundle, target, tmp_path):
    chance, log, done = random.Random(0), tmp_path / "log", 0
    target.save(tmp_path / "target.png")
    server = Server(picture_bundle, port=0)
    with FlakyLink(server.port) as link:
        words = [sys.executable, "-c", DEVICE, picture_bundle, link.address, tmp_path, tmp_path / "target.png", log]
        for _ in range(KILLS):
            with subprocess.Popen([*words, str(done), str(2 * CANDIDATES)], stdout=subprocess.PIPE) as device:
                if chance.random() < 0.1:  # while it starts, opens the outbox or delivers old answers
                    time.sleep(chance.uniform(0, 0.3))
                else:
                    for _ in range(chance.randrange(1, 2 * CANDIDATES // KILLS)):
                        done = int(device.stdout.readline()) + 1
                        if (trouble := chance.random()) < 0.005:
                            link.cut()
                        elif trouble < 0.007:
                            server.stop(0)
                            server = Server(picture_bundle, port=0)
                            link.server_port = server.port
                    time.sleep(chance.uniform(0, 0.003))
                device.kill()
        subprocess.run([*words, str(done), str(max(done, CANDIDATES))], stdout=subprocess.DEVNULL, check=True)
    server.stop()

    lines = [line.split() for line in log.read_text().splitlines()]
    queued, answered = (
        {(key, event) for found, key, event in lines if found == kind} for kind in ("queued", "answered")
    )
    assert {status for status, _, _ in lines} == {"queued", "answered"}
    assert len({key for key, _ in queued}) >= CANDIDATES
    assert queued <= answered
