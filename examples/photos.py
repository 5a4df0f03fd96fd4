"""A capture loop that never waits for the network: photos.py BUNDLE HOST:PORT PHOTO..."""

import sys

import numpy as np
from PIL import Image

from edgesift import Cascade, Pixels

bundle, server, *photos = sys.argv[1:]

with Cascade(bundle, server, on_result=lambda result: print(result.key, result.label)) as cascade:
    for photo in photos:
        frame = np.asarray(Image.open(photo).convert("RGB"))  # a camera's frame would do as well
        cascade.submit(Pixels(frame), key=photo)
    cascade.flush(timeout=10)
    print(cascade.stats().filtered, "stopped on the device")
