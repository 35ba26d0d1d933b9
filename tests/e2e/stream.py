"""The order of the training samples and the random draws, from their description in docs/formats.md."""

import itertools

MASK = 2**64 - 1
ORDER, AUGMENT, DROPOUT, SIZE, EVALUATION = 2, 3, 4, 9, 12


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

    def uniform(self, low=0.0, high=1.0):
        return low + (high - low) * (self.bits() >> 11) / 2**53

    def below(self, count):
        return self.bits() % count

    def shuffled(self, items):
        items = list(items)
        for last in range(len(items) - 1, 0, -1):
            other = self.below(last + 1)
            items[last], items[other] = items[other], items[last]
        return items


def samples(count, seed=0):
    for epoch in itertools.count():
        yield from SplitMix64(seed, ORDER, epoch).shuffled(range(count))


def batches(count, size, steps):
    stream = samples(count)
    return [list(itertools.islice(stream, size)) for _ in range(steps)]
