"""What the simulated kubelet reports and serves, without a cluster."""

import pytest

from nfrspec.plugins.kubernetes.clusters.pool import free_memory
from nfrspec.plugins.kubernetes.model.objects import ApiError
from nfrspec.plugins.kubernetes.node.applications import Ailment, Applications, Line
from nfrspec.plugins.kubernetes.node.lifecycle import events_of, stamp, status_of
from nfrspec.plugins.kubernetes.node.logs import log_of
from tests.clusters import thing

BORN = 1_800_000_000
OOM = Ailment("crash", reason="OOMKilled")


def pod(ailment=None, age=0, earlier=None, **spec):
    containers = [{"name": "main", "image": "a:1"}]
    made = earlier or thing("Pod", "p", spec={"nodeName": "n", "containers": containers} | spec)
    made["metadata"]["creationTimestamp"] = stamp(BORN)
    return made | {"status": status_of(made, ailment, BORN + age)}


def shown(pod):
    """The phase, readiness, state and restarts."""
    status = pod["status"]
    (container,), conditions = status["containerStatuses"], status["conditions"]
    ((state, details),) = container["state"].items()
    (ready,) = (each["status"] == "True" for each in conditions if each["type"] == "Ready")
    return status["phase"], ready, details.get("reason", state), container["restartCount"]


@pytest.mark.parametrize(
    ("ailment", "expected", "warning"),
    [
        (None, ("Running", True, "running", 0), None),
        (Ailment("image"), ("Pending", False, "ImagePullBackOff", 0), 'pull image "a:1"'),
        (
            Ailment("config", "no map"),
            ("Pending", False, "CreateContainerConfigError", 0),
            "no map",
        ),
        (Ailment("mount", "no key"), ("Pending", False, "ContainerCreating", 0), "no key"),
        (
            Ailment("unready", "404"),
            ("Running", False, "running", 0),
            "Readiness probe failed: 404",
        ),
        (OOM, ("Running", False, "CrashLoopBackOff", 4), "Back-off restarting failed container"),
        (Ailment("liveness", "500", runs_for=30), ("Running", False, "running", 2), "Liveness"),
    ],
)
def test_each_ailment_looks_as_on_a_real_node(ailment, expected, warning):
    sick = pod(ailment, 90)
    assert shown(sick) == expected
    said = [e["message"] for e in events_of(sick, ailment, BORN + 90) if e["type"] == "Warning"]
    assert warning in " ".join(said) if warning else not said


def test_the_back_off_doubles_up_to_five_minutes():
    restarts = [shown(pod(OOM, age))[3] for age in range(1300)]
    times = [restarts.index(count) for count in range(1, 10)]
    pauses = [
        after - before - OOM.runs_for for before, after in zip([0, *times], times, strict=False)
    ]
    assert pauses == [0, 10, 20, 40, 80, 160, 300, 300, 300]


def test_a_leak_serves_between_its_deaths():
    leaking = pod(Ailment("crash", reason="OOMKilled", runs_for=700), 1500)
    assert shown(leaking) == ("Running", True, "running", 2)
    death = leaking["status"]["containerStatuses"][0]["lastState"]["terminated"]
    assert (death["exitCode"], death["finishedAt"]) == (137, stamp(BORN + 1400))


def test_restarts_stay_counted_after_a_cure_and_the_report_then_stands_still():
    cured = pod(None, 100, pod(OOM, 90))
    assert shown(cured) == ("Running", True, "running", 5) and pod(None, 200, cured) == cured


def test_an_init_container_holds_the_others_back():
    waiting = pod(Ailment("stuck"), 90, initContainers=[{"name": "first", "image": "b:1"}])
    assert shown(waiting) == ("Pending", False, "PodInitializing", 0)


def test_a_pod_that_may_not_restart_fails():
    assert shown(pod(Ailment("crash"), 90, restartPolicy="Never")) == ("Failed", False, "Error", 0)


class Counting(Applications):
    def logs(self, pod, container, state, start, end):
        return [Line(at, f"{at - BORN}") for at in range(int(start), int(end), 100)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, "700 800 900"),
        ({"previous": "true", "container": "main"}, "0 100 200 300 400 500 600"),
        ({"tailLines": "1"}, "900"),
        ({"tailLines": "0"}, ""),
        ({"sinceSeconds": "250"}, "800 900"),
        (
            {"sinceTime": stamp(BORN + 900), "timestamps": "true"},
            "2027-01-15T08:15:00.000000000Z 900",
        ),
        ({"limitBytes": "5"}, "700 8"),
    ],
)
def test_a_log_takes_the_apis_options(query, expected):
    leaking = pod(Ailment("crash", runs_for=700), 1000)
    assert log_of(leaking, query, Counting(), {}, BORN + 1000).decode().split() == expected.split()


@pytest.mark.parametrize(
    ("ailment", "query", "message"),
    [
        (None, {"previous": "true"}, 'previous terminated container "main" in pod "p" not found'),
        (None, {"container": "other"}, "container other is not valid for pod p"),
        (None, {"tailLines": "many"}, "cannot read the log's options"),
        (Ailment("image"), {}, "is waiting to start: trying and failing to pull image"),
    ],
)
def test_a_log_that_there_is_not_is_refused_with_the_reason(ailment, query, message):
    with pytest.raises(ApiError, match=message):
        log_of(pod(ailment), query, Counting(), {}, BORN)


@pytest.mark.parametrize(("limit", "expected"), [("max", 8192 * 1024), ("5000", 4000)])
def test_a_containers_memory_limit_bounds_the_pool(tmp_path, limit, expected):
    files = {"proc/meminfo": "MemFree: 1 kB\nMemAvailable:   8192 kB\n"}
    files |= {"sys/fs/cgroup/memory.max": limit, "sys/fs/cgroup/memory.current": "1000"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert free_memory(tmp_path) == expected
