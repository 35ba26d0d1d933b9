"""Writes synthetic borehole image logs, with their picks, in the layout that lockstep reads.

They imitate a pad tool in layered rock: beds whose dip wanders with depth, faint laminae that are not picked, open and
healed fractures that fade in and out, vugs, uneven buttons, and gaps between pads that turn with the tool.
They are drawn, not measured, so a score on them says nothing of real wells.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Pick = tuple[float, float, float, str]  # Depth, dip, azimuth and class.

STEP, DIAMETER, COLUMNS, PADS = 0.00254, 0.216, 360, 6
ANGLES = 2 * np.pi * (np.arange(COLUMNS) + 0.5) / COLUMNS  # Clockwise from north.


def trace(dip: Values | float, azimuth: Values | float) -> Values:
    """How far below its centre a plane meets the wall, in each direction."""
    return np.asarray(DIAMETER / 2 * np.tan(np.radians(dip)) * np.cos(ANGLES - np.radians(azimuth)))


def wander(random: np.random.Generator, at: Values, length: float) -> Values:
    """Noise of about unit size that changes over `length`."""
    knots = np.arange(at.min() - length, at.max() + 2 * length, length)
    return np.asarray(np.interp(at, knots, random.normal(size=len(knots))))


def scatter(random: np.random.Generator, depths: Values, least: float, mean: float) -> Values:
    """Depths within the log that lie at least `least` apart, and `mean` on average."""
    points = depths[0] + np.cumsum(least + random.exponential(mean - least, int((depths[-1] - depths[0]) / least) + 1))
    return np.asarray(points[points < depths[-1]])


def draw_beds(random: np.random.Generator, depths: Values) -> tuple[Values, list[Pick]]:
    dips = np.clip(18 + 8 * wander(random, depths, 6), 2, 40)
    azimuths = random.uniform(0, 360) + 70 * wander(random, depths, 8)
    layer = depths[:, None] - trace(dips[:, None], azimuths[:, None])  # Where each pixel's plane meets the axis.
    tops = scatter(random, depths, 0.15, 0.6)
    levels = [0.0]
    for contrast in random.uniform(0.7, 1.8, len(tops)):
        levels.append(levels[-1] + (contrast if random.normal() > levels[-1] else -contrast))
    image = np.array(levels)[np.searchsorted(tops, layer)] + 0.12 * wander(random, layer, 0.015)
    planes = zip(tops, np.interp(tops, depths, dips), np.interp(tops, depths, azimuths) % 360, strict=True)
    return image, [(top, dip, azimuth, "bedding") for top, dip, azimuth in planes]


def draw_fractures(random: np.random.Generator, depths: Values, image: Values) -> list[Pick]:
    picks = []
    for depth in scatter(random, depths, 0.15, 1.2):
        dip, azimuth = random.uniform(35, 70), random.uniform(0, 360)
        near = slice(*np.searchsorted(depths, [depth - 0.4, depth + 0.4]))
        offset = depths[near, None] - depth - trace(dip, azimuth) - 0.002 * wander(random, ANGLES, 0.15)
        aperture = random.uniform(0.004, 0.008) / np.cos(np.radians(dip))
        strength = random.uniform(1.5, 3) * np.clip(1 + 0.35 * wander(random, ANGLES, 0.6), 0, None)
        image[near] += (1 if random.random() < 0.2 else -1) * strength * np.exp(-((offset / aperture) ** 2))
        picks.append((depth, dip, azimuth, "fracture"))
    return picks


def draw_vugs(random: np.random.Generator, depths: Values, image: Values) -> None:
    for depth in scatter(random, depths, 0.01, 0.4):
        near = slice(*np.searchsorted(depths, [depth - 0.05, depth + 0.05]))
        across = DIAMETER * np.sin((ANGLES - random.uniform(0, 2 * np.pi)) / 2)
        image[near] -= 2 * np.exp(-((depths[near, None] - depth) ** 2 + across**2) / random.uniform(0.004, 0.015) ** 2)


def measure(random: np.random.Generator, depths: Values, image: Values) -> Values:
    """What the tool makes of the wall."""
    turn = 40 * wander(random, depths, 5)
    button = (np.arange(COLUMNS) + turn[:, None]).astype(int) % COLUMNS
    pad, place = np.divmod(button, COLUMNS // PADS)
    image = image + 0.1 * random.normal(size=PADS)[pad] + 0.08 * random.normal(size=COLUMNS)[button]
    image += 0.25 * random.normal(size=image.shape)
    return np.where(place < 0.2 * COLUMNS / PADS, np.nan, random.uniform(80, 160) + random.uniform(15, 30) * image)


def write_logs(folder: Path, splits: list[str], metres: float, seed: int = 0) -> None:
    """One well for each of `splits`."""
    folder.mkdir(parents=True, exist_ok=True)
    wells, picks = ["well,top,step,diameter,split"], ["well,depth,dip,azimuth,class"]
    for number, split in enumerate(splits):
        random, name = np.random.default_rng([seed, number]), f"synthetic-{number + 1}"
        top = round(random.uniform(1500, 3000), 1)
        depths = top + STEP * (np.arange(round(metres / STEP)) + 0.5)
        image, planes = draw_beds(random, depths)
        planes += draw_fractures(random, depths, image)
        draw_vugs(random, depths, image)
        np.save(folder / f"{name}.npy", measure(random, depths, image).astype(np.float16))
        wells.append(f"{name},{top},{STEP},{DIAMETER},{split}")
        picks += [f"{name},{depth:.4f},{dip:.1f},{azimuth:.1f},{kind}" for depth, dip, azimuth, kind in sorted(planes)]
    (folder / "wells.csv").write_text("\n".join(wells) + "\n")
    (folder / "picks.csv").write_text("\n".join(picks) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--wells", type=int, default=12, help="to train on; two more are for validation and testing")
    parser.add_argument("--metres", type=float, default=150, help="of each well")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    write_logs(arguments.folder, ["train"] * arguments.wells + ["val", "test"], arguments.metres, arguments.seed)
