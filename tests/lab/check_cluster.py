"""Holds cluster configs against ParallelCluster's own schema and its own check of an update, offline.

Usage: check_cluster.py OS BEFORE AFTER [BEFORE AFTER...]
Prints a JSON list with, for each pair, whether the update is allowed, its changes, and both configs.
"""

import copy
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pcluster.config.config_patch import ConfigPatch
from pcluster.schemas.cluster_schema import ClusterSchema
from pcluster.utils import yaml_load


def load(system: str, path: str) -> Any:
    config = yaml_load(Path(path).read_text(encoding="utf-8"))
    config["Image"]["Os"] = system
    ClusterSchema(cluster_name="demo").load(copy.deepcopy(config))
    return config


def describe(change: Any) -> str:
    before, after = (
        value not in (None, "-") for value in (change.old_value, change.new_value)
    )
    verb = "change" if before and after else "add" if after else "remove"
    return f"{verb} {'.'.join([*change.path, change.key])}"


def compare(before: Any, after: Any) -> dict[str, Any]:
    patch = ConfigPatch(SimpleNamespace(name="demo"), before, after)
    return {
        "allowed": all(
            change.update_policy.name == "SUPPORTED" for change in patch.changes
        ),
        "changes": sorted(map(describe, patch.changes)),
        "before": before,
        "after": after,
    }


def main(system: str, *paths: str) -> None:
    configs = [load(system, path) for path in paths]
    print(json.dumps(list(map(compare, configs[::2], configs[1::2]))))


if __name__ == "__main__":
    main(*sys.argv[1:])
