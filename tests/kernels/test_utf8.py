import random

import numpy as np

from beamtok.kernels.utf8 import count_breaks, find_breaks


def test_every_line_feed_is_found():
    rng = random.Random(0)
    for length in [*range(140), 1000]:
        text = bytes(rng.choices(b"\n\x8a\ra" + b" " * rng.choice([0, 50]), k=length))
        breaks = np.empty(length, np.int32)
        count = find_breaks(np.frombuffer(text, np.uint8), breaks)
        assert breaks[:count].tolist() == [at for at, byte in enumerate(text) if byte == ord("\n")]
        assert count_breaks(np.frombuffer(text, np.uint8)) == count
