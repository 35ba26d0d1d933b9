"""Follows a run until standard input ends, and then sends the rest. It exits with 1 if a tracker lacks anything.

usage: python -m lockstep.trackers RUN TRACK_SECTION_AS_JSON
"""

import json
import select
import sys
from pathlib import Path

from lockstep.trackers.feed import CONNECTORS, Feed
from lockstep.trackers.folder import RunFolder

SECONDS_BETWEEN_SENDS = 5


def input_ends_within(seconds: float) -> bool:
    readable, _, _ = select.select([sys.stdin], [], [], seconds)
    return bool(readable)


def main() -> None:
    folder = RunFolder(Path(sys.argv[1]), track=json.loads(sys.argv[2]))
    feeds = [Feed(name, folder) for name in CONNECTORS if folder.track[name]]

    pause = 0
    while not input_ends_within(pause):
        for feed in feeds:
            feed.catch_up()
        pause = SECONDS_BETWEEN_SENDS

    succeeded = [feed.finish() for feed in feeds]
    sys.exit(0 if all(succeeded) else 1)


if __name__ == "__main__":
    main()
