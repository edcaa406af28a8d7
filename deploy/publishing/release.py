"""The release in target/dist, and the templates that its own binary makes."""

from __future__ import annotations

import hashlib
import json
import platform
from pathlib import Path
from typing import Any

from . import Refusal
from .aws import run

DIST = Path(__file__).resolve().parents[2] / "target/dist"


def digest(content: bytes) -> str:
    """ParallelCluster only sees a change when a URL changes, so the paths follow the content."""
    return hashlib.sha256(content).hexdigest()[:8]


class Release:
    def __init__(self, work: Path) -> None:
        tarball = next(DIST.glob(f"headwatch-*-{platform.machine()}.tar.gz"), None)
        if not tarball:
            raise Refusal(
                "target/dist has no release for this machine: run deploy/package"
            )
        run("tar", "-xzf", tarball, "-C", work, "--strip-components=1")
        self.work, self.binary = work, work / "usr/bin/headwatch"
        version = run(self.binary, "--version").split()[1]
        self.key = f"headwatch/{version}-{digest((DIST / 'SHA256SUMS').read_bytes())}"

    def template(self, config: str, previous: Any, *flags: str) -> Any:
        settings, earlier = self.work / "config.toml", self.work / "previous.json"
        settings.write_text(config)
        if previous:
            earlier.write_text(json.dumps(previous))
            flags += ("--previous", str(earlier))
        return json.loads(
            run(self.binary, "aws", "template", "--config", settings, *flags)
        )
