"""A tiny diagnosis that can be learnt only in part. Each patient has several images, which resemble each other."""

import numpy as np
from boxes import put


def save_patients(folder, shares, patients=100, images=3, first=0):
    """`shares` has each class's share of the patients. Class k is a little brighter in channel k."""
    random = np.random.default_rng(first)
    labels = np.repeat(range(len(shares)), [round(share * patients) for share in shares.values()])
    for patient, label in enumerate(labels, first):
        colour = random.normal(100, 15, 3) + 25 * np.eye(3)[label]
        for image in range(images):
            pixels = random.normal(colour, 25, (8, 8, 3)).clip(0, 255).astype(np.uint8)
            put(folder / list(shares)[label] / f"patient{patient}_{image}.png", pixels)
    return folder
