"""A pod's log, as a kubelet serves it."""

from collections.abc import Mapping
from datetime import UTC, datetime

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import ApiError, State, containers
from nfrspec.plugins.kubernetes.node.applications import Applications, Line
from nfrspec.plugins.kubernetes.node.lifecycle import time_of
from nfrspec.plugins.support.json_tree import dig

_WAITING_WORDS = {"ImagePullBackOff": "trying and failing to pull image"}


def log_of(
    pod: Json, query: Mapping[str, str], applications: Applications, state: State, now: float
) -> bytes:
    """`query` holds the API's options. A log that is followed ends with what there is."""
    container = _container(pod, query.get("container", ""))
    if not pod["spec"].get("nodeName"):
        return b""
    start, end = _run(pod, container, _is_set(query, "previous"), now)
    try:
        since = time_of(query["sinceTime"]) if "sinceTime" in query else 0
        since = now - int(query["sinceSeconds"]) if "sinceSeconds" in query else since
        tail, limit = (int(query.get(name, -1)) for name in ("tailLines", "limitBytes"))
    except ValueError as error:
        raise ApiError(400, f"cannot read the log's options: {error}") from error
    lines = [
        Line(line.time, text)
        for line in applications.logs(pod, container, state, start, end)
        if line.time >= since
        for text in line.text.splitlines()
    ]
    lines = lines[max(len(lines) - tail, 0) :] if tail >= 0 else lines
    stamped = _is_set(query, "timestamps")
    whole = "".join(f"{_stamp(line.time) if stamped else ''}{line.text}\n" for line in lines)
    return whole.encode(errors="replace")[: limit if limit > 0 else None]


def _is_set(query: Mapping[str, str], name: str) -> bool:
    return query.get(name, "false").lower() not in ("0", "false")


def _stamp(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S.%f}000Z "


def _container(pod: Json, asked: str) -> str:
    name, names = pod["metadata"]["name"], [each["name"] for each in containers(pod["spec"])]
    if not asked and len(pod["spec"]["containers"]) > 1:
        choice = f"choose one of: [{' '.join(names)}]"
        raise ApiError(400, f"a container name must be specified for pod {name}, {choice}")
    if asked and asked not in names:
        raise ApiError(400, f"container {asked} is not valid for pod {name}")
    return asked or pod["spec"]["containers"][0]["name"]


def _run(pod: Json, container: str, previous: bool, now: float) -> tuple[float, float]:
    """When the run began and ended. A container that waits to restart shows its last one."""
    lists = (
        dig(pod, "status", key) or () for key in ("initContainerStatuses", "containerStatuses")
    )
    status = next((s for statuses in lists for s in statuses if s["name"] == container), None)
    current = dig(status, "state", "running") or dig(status, "state", "terminated")
    run = (None if previous else current) or dig(status, "lastState", "terminated")
    if run:
        return time_of(run["startedAt"]), time_of(run["finishedAt"]) if "finishedAt" in run else now
    which = f'container "{container}" in pod "{pod["metadata"]["name"]}"'
    if previous:
        raise ApiError(400, f"previous terminated {which} not found")
    reason = dig(status, "state", "waiting", "reason") or "ContainerCreating"
    raise ApiError(400, f"{which} is waiting to start: {_WAITING_WORDS.get(reason, reason)}")
