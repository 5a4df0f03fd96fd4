"""Drives each client through one small program of its own, so that the same tests serve them all.

A program reads a command a line, with tabs between the words, and ends its reply with a line that starts with `ok`, or
with `error` for the library's own error. A SAMPLE is a file of raw values, its format, its rate or width, its height
and its row's bytes. A RESULT is the fields of `Result`.

    load FOLDER
    decide TIMES SAMPLE                     ok SCORE FORWARD SECONDS_EACH
    stream                                  opens the filter's stream, which gives lines of: event START END SCORE
    feed CHUNK_BYTES SAMPLE
    reset
    cascade SERVER OUTBOX TOKEN CA BYTES    its callback gives lines of: late RESULT
    listen KEY                              opens the cascade's stream
    submit|classify KEY SECONDS SAMPLE      ok RESULT
    crowd SAMPLE                            16 calls of classify at once, each with a line of: caller RESULT
    flush SECONDS                           ok WAITING LAST_ERROR
    encode SAMPLE                           ok MEDIA, in hexadecimal (C)
    variable NAME                           ok VALUE, of the environment (not in a browser)
"""

import base64
import hashlib
import os
import queue
import shutil
import subprocess
import tempfile
import threading
from collections import defaultdict, namedtuple
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

SDK = Path(__file__).parents[2] / "sdk"
BUILT = SDK / ".build"
DRIVERS = Path(__file__).parent / "drivers"
CASCADES = ["c", "kotlin", "node", "chromium"]
# The runtime has other kernels for processors with dot-product instructions, such as the second.
ARM = ["cortex-a53", "cortex-a76"]
FILTERS = [*CASCADES, *ARM]
PATIENCE_SECONDS = 120

Result = namedtuple("Result", "status key event_id score label start error")
Site = namedtuple("Site", "root url")


class Refused(Exception):
    """The library's own error."""


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(root):
    """Serves `root` on loopback, with the package and the drivers. All that a page reads must lie under it."""
    (root / "typescript").symlink_to(SDK / "typescript")
    (root / "drivers").symlink_to(DRIVERS)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Site(root, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def pcm(clip):
    return np.rint(clip * 32768).clip(-32768, 32767).astype(np.int16)


def environment(**more):
    """With no proxy, so that nothing leaves this machine."""
    return {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | more


def _command(client, site, keys):
    if client == "c":
        return [BUILT / "native" / "driver"]
    if client in ARM:
        return ["qemu-aarch64", "-cpu", client, "-L", BUILT / "arm" / "root", BUILT / "arm" / "filter_driver"]
    if client == "kotlin":
        # conda-forge's runtime needs its own C++ library, and the JVM would load the system's first.
        preload = f"LD_PRELOAD={SDK}/.tools/conda/lib/libstdc++.so.6"
        return ["env", preload, "java", f"@{BUILT}/java-options", "DriverKt"]
    if client == "node":
        return ["node", DRIVERS / "node.mjs"]
    flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    if keys:
        key = x509.load_pem_x509_certificate((keys / "server.pem").read_bytes()).public_key()
        digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
        flags.append(f"--ignore-certificate-errors-spki-list={base64.b64encode(digest).decode()}")
    return ["node", DRIVERS / "browser.mjs", *site, shutil.which("chromium"), *flags]


class Driver:
    """`keys` is a folder of `edgesift credentials`, whose server it trusts. Its files go to `folder`."""

    def __init__(self, client, site, folder, keys=None, flags=(), variables=None):
        self.client, self.folder, self.keys = client, folder, keys
        self.over_http = client in ("node", "chromium")
        usual = {
            "ORT_DISABLE_TELEMETRY": "1",
            "LC_ALL": "C.UTF-8",
            "NODE_EXTRA_CA_CERTS": str(keys / "ca.pem") if keys else "",
        }
        self._process = subprocess.Popen(
            [*_command(client, site, keys), *flags],
            cwd=folder,
            env=environment(**usual | (variables or {})),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        self._replies, self._asides = queue.Queue(), defaultdict(list)
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        with suppress(OSError):
            self._process.stdin.close()
        try:
            assert self._process.wait(PATIENCE_SECONDS) in (0, -9)
        finally:
            self._process.kill()

    def kill(self):
        """A browser is closed instead, as a killed one would hold its profile for a while longer."""
        if self.client != "chromium":
            self._process.kill()
        self.close()

    def ask(self, *words):
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        tag, *fields = self._replies.get(timeout=PATIENCE_SECONDS)
        if tag == "error":
            raise Refused(*fields)
        assert tag == "ok", f"the {self.client} driver has ended"
        return fields

    def take(self, tag):
        """The `event`, `late` or `caller` lines since the last time."""
        lines = self._asides[tag]
        taken = [lines.pop(0) for _ in range(len(lines))]
        return [tuple(map(float, fields)) if tag == "event" else _result(fields) for fields in taken]

    def audio(self, samples, rate=16_000):
        return self._written(samples), samples.dtype.name, rate, 0, 0

    def pixels(self, values, layout="rgb", padding=0):
        height, width, _ = np.shape(values)
        rows = np.pad(np.reshape(values, (height, -1)), ((0, 0), (0, padding)), constant_values=77)
        return self._written(rows), layout, width, height, rows.shape[1] if padding else 0

    def sample(self, values):
        return self.audio(values) if np.ndim(values) == 1 else self.pixels(values)

    def decide(self, sample):
        score, forward, _ = self.ask("decide", 1, *sample)
        return float(score), forward == "1"

    def connect(self, address, token="", outbox_bytes=1 << 28):
        server = f"{'https' if self.keys else 'http'}://{address}" if self.over_http else address
        self.ask("cascade", server, "outbox", token, self.keys / "ca.pem" if self.keys else "", outbox_bytes)

    def classify(self, sample, key="", seconds=60):
        return _result(self.ask("classify", key, seconds, *sample))

    def submit(self, sample, key=""):
        return _result(self.ask("submit", key, 0, *sample))

    def flush(self, seconds=60):
        """How many candidates still wait, and why."""
        waiting, cause = self.ask("flush", seconds)
        return int(waiting), cause

    def _written(self, values):
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".raw", delete=False) as file:
            file.write(values.tobytes())
        return file.name

    def _read(self):
        with self._process.stdout as lines:
            for line in lines:
                tag, *fields = line.rstrip("\n").split("\t")
                if tag in ("ok", "error"):
                    self._replies.put([tag, *fields])
                else:
                    self._asides[tag].append(fields)
        self._replies.put(["ended"])


def _result(fields):
    result = Result(*fields)
    return result._replace(score=float(result.score), start=float(result.start))
