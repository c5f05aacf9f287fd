"""What a stack file builds: the real engine's preview of the real program, against stand-in providers."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from tpustack.sandbox.engine import Engine
from tpustack.sandbox.layout import Layout
from tpustack.spec.fields import Model

_STACK = "pulumi:pulumi:Stack"
_SECRET_SIGNATURE = "1b47061264138c4ac30d75fd1eb44270"  # How Pulumi marks a secret.


class PlannedResource(Model):
    op: Literal["create", "update", "replace", "delete", "same"]
    type: str
    name: str
    inputs: dict[str, Any]
    urn: str
    parent: str | None
    is_component: bool


class Plan(Model):
    resources: list[PlannedResource]
    """Each after its parent."""
    outputs: dict[str, Any]


def plan(stack_file: Path) -> Plan:
    with tempfile.TemporaryDirectory(prefix="tpustack-plan-") as scratch:
        return preview(Engine.create(Layout(Path(scratch)), stack_file))


def preview(engine: Engine) -> Plan:
    # `preview --json` leaves the stack's outputs out. The event log has them.
    event_log = Path(engine.root, "events.jsonl")
    engine.run("preview", f"--event-log={event_log}", "--suppress-outputs")
    outputs: dict[str, Any] = {}
    steps: dict[str, dict[str, Any]] = {}
    for event in map(json.loads, event_log.read_bytes().splitlines()):
        if step := event.get("resourcePreEvent", {}).get("metadata"):
            steps[step["urn"]] = step
        elif (step := event.get("resOutputsEvent", {}).get("metadata")) and step["type"] == _STACK:
            outputs = step["new"]["outputs"]
    resources = [_resource(step, steps) for step in steps.values() if not _is_plumbing(step)]
    return Plan(resources=list(_parents_first(resources)), outputs=outputs)


def _is_plumbing(step: dict[str, Any]) -> bool:
    return step["type"] == _STACK or (step["type"].startswith("pulumi:providers:") and not step["new"]["parent"])


def _resource(step: dict[str, Any], steps: dict[str, dict[str, Any]]) -> PlannedResource:
    state = step["new"] or step["old"]
    parent = steps.get(state["parent"])
    return PlannedResource(
        op="replace" if "replace" in step["op"] else step["op"],
        type=step["type"],
        name=step["urn"].split("::", 3)[3],
        inputs=_with_secrets_as_text(state["inputs"] or {}),
        urn=step["urn"],
        parent=state["parent"] if parent and parent["type"] != _STACK else None,
        is_component=not state.get("custom"),
    )


def _with_secrets_as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_secrets_as_text(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _SECRET_SIGNATURE in value.values():
        return "[secret]"
    return {key: _with_secrets_as_text(item) for key, item in value.items()}


def _parents_first(resources: list[PlannedResource]) -> Iterator[PlannedResource]:
    """The engine's own order varies from run to run."""
    children = defaultdict(list)
    for resource in sorted(resources, key=lambda found: (found.type, len(found.name), found.name)):
        children[resource.parent].append(resource)

    def below(parent: str | None) -> Iterator[PlannedResource]:
        for child in children[parent]:
            yield child
            yield from below(child.urn)

    return below(None)
