"""Builds the objects that scenarios are made of."""

from nfrspec.api import Json


def manifest(api: str, kind: str, namespace: str, name: str, **body: object) -> Json:
    place = {"namespace": namespace} if namespace else {}
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name} | place, **body}


def workload(
    kind: str,
    namespace: str,
    name: str,
    pod: Json,
    *,
    replicas: int | None = None,
    labels: Json | None = None,
    pod_labels: Json | None = None,
) -> Json:
    """Something that runs this pod spec. `pod_labels` are beside `app`, which it selects by."""
    if kind == "Pod":
        made = manifest("v1", kind, namespace, name, spec=pod)
    elif kind in ("Job", "CronJob"):
        job = {"template": {"spec": pod | {"restartPolicy": "Never"}}}
        timed = {"schedule": "0 3 * * *", "jobTemplate": {"spec": job}}
        made = manifest("batch/v1", kind, namespace, name, spec=job if kind == "Job" else timed)
    else:
        template = {"metadata": {"labels": {"app": name} | (pod_labels or {})}, "spec": pod}
        size: Json = {} if replicas is None else {"replicas": replicas}
        spec = size | {"selector": {"matchLabels": {"app": name}}, "template": template}
        made = manifest("apps/v1", kind, namespace, name, spec=spec)
    return made | {"metadata": made["metadata"] | ({"labels": labels} if labels else {})}
