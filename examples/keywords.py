"""Sends the clips that may hold a keyword to the server: keywords.py BUNDLE HOST:PORT CLIP..."""

import sys

from edgesift import Cascade

bundle, server, *clips = sys.argv[1:]

with Cascade(bundle, server) as cascade:
    for clip in clips:
        result = cascade.classify(clip, key=clip)
        print(result.key, result.status, result.label or "")
