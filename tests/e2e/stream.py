"""The order of the training samples, from its description in docs/formats.md."""

import itertools

MASK = 2**64 - 1
ORDER = 2


class SplitMix64:
    def __init__(self, *key):
        self.state = 0
        for part in key:
            self.state = self.bits() ^ part

    def bits(self):
        self.state = z = (self.state + 0x9E3779B97F4A7C15) & MASK
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
        return z ^ z >> 31


def samples(count, seed=0):
    for epoch in itertools.count():
        random, order = SplitMix64(seed, ORDER, epoch), list(range(count))
        for last in range(count - 1, 0, -1):
            other = random.bits() % (last + 1)
            order[last], order[other] = order[other], order[last]
        yield from order


def batches(count, size, steps):
    stream = samples(count)
    return [list(itertools.islice(stream, size)) for _ in range(steps)]
