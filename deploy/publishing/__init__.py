"""The parts of deploy/publish. They run on Python 3.7, as old ParallelCluster releases do."""

import sys


class Refusal(Exception):
    """Why the command stops, and what to do about it."""


def say(message: str) -> None:
    """Standard output is for the config alone."""
    print(f"publish: {message}", file=sys.stderr)
