"""Builds a filter for one class of messages, and scores a new one: text.py DATA TARGET OUT MESSAGE [ENCODER]"""

import sys

from edgesift import Filter
from edgesift_tools.build import build

data, target, out, message, *encoder = sys.argv[1:]

print(build(data, out, targets=[target], encoder=encoder[0] if encoder else None).verdict)
gate = Filter(out)
print("forward" if gate.score(message) >= gate.threshold else "stop")
