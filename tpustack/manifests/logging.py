"""Cloud Logging queries for a job's output, and links to them."""

import json
from datetime import datetime
from urllib.parse import quote, urlencode

from tpustack.manifests.jobset import MAIN_CONTAINER, pod_name_pattern
from tpustack.spec.outputs import StackOutputs


def job_query(
    outputs: StackOutputs,
    team: str,
    job: str,
    since: datetime,
    slice_index: int | None = None,
    host_index: int | None = None,
) -> str:
    cluster = outputs.require_cluster()
    terms = (
        ("resource.type", "=", "k8s_container"),
        ("resource.labels.location", "=", cluster.location),
        ("resource.labels.cluster_name", "=", cluster.name),
        ("resource.labels.namespace_name", "=", outputs.teams[team].namespace),
        ("resource.labels.container_name", "=", MAIN_CONTAINER),
        ("resource.labels.pod_name", "=~", pod_name_pattern(job, slice_index, host_index)),
        ("timestamp", ">=", since.strftime("%Y-%m-%dT%H:%M:%SZ")),
    )
    return "\n".join(f"{field}{operator}{json.dumps(value)}" for field, operator, value in terms)


def console_link(project: str, query: str) -> str:
    # The console splits its path at parentheses and semicolons, so nothing is left unescaped.
    return (
        f"https://console.cloud.google.com/logs/query;query={quote(query, safe='')}?{urlencode({'project': project})}"
    )
