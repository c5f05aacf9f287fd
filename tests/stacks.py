"""Stack files for tests, and a way to run the command as a user does."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tpustack.spec.errors import InputError
from tpustack.spec.stackfile import parse_stack_file

ROOT = Path(__file__).parent.parent

TWO_TEAMS = {
    "cluster": {
        "pools": {
            "train": {"tpu": "v6e-16", "slices": 2},
            "twin": {"tpu": "v6e-16"},
            "iron": {"tpu": "tpu7x-16"},
            "solo": {"tpu": "v5e-4", "slices": 2, "capacity": "spot", "autoscale": True},
        },
        "cpuPools": {"tools": {"machineType": "n2-standard-8"}},
    },
    "teams": {
        "research": {"members": ["user:researcher@example.com"], "slices": {"train": 2, "solo": 1}},
        "evals": {"members": ["user:evaluator@example.com"], "slices": {"twin": 1}},
    },
    "buckets": {"scratch": {"mount": "/scratch"}, "data": {"mount": "/data", "readOnly": True}},
}


def stack_text(sections, zone="us-east5-b"):
    config = {"gcp:project": "acme-ml", "gcp:zone": zone} | {f"tpustack:{key}": v for key, v in sections.items()}
    return yaml.safe_dump({"config": config}, sort_keys=False)


def write_stack(directory, sections):
    path = directory / "Pulumi.test.yaml"
    path.write_text(stack_text(sections))
    return path


def stack_of(sections):
    return parse_stack_file(stack_text(sections), "Pulumi.test.yaml")


def one_pool(**pool):
    return {"cluster": {"pools": {"train": {"tpu": "v6e-16"} | pool}}}


def errors_in(content):
    with pytest.raises(InputError) as raised:
        parse_stack_file(stack_text(content) if isinstance(content, dict) else content, "Pulumi.test.yaml")
    return [line.removeprefix("Pulumi.test.yaml: ") for line in str(raised.value).splitlines()]


def tpustack(*arguments, **options):
    command = [sys.executable, "-m", "tpustack", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **{"timeout": 300} | options)
