"""What SRE graders measure."""

import math

from nfrspec.api import Metric, Missing, Record, Value, metric
from nfrspec.plugins.metrics.latency import working_seconds

CUTOFFS = (1, 3, 5)


@metric("seconds")
def diagnosis_seconds(record: Record) -> Value:
    """Time to diagnose: working time until a right diagnosis, and infinite without one."""
    right = record.measures.get("right_diagnosis")
    if right is None or "repair_seconds" in record.measures:
        return Missing("the task is not a diagnosis", applies=False)
    if isinstance(right, Missing):
        return right
    return working_seconds.of(record) if right else math.inf


METRICS = (
    Metric(
        "right_diagnosis",
        "flag",
        "Every root cause is blamed, one of them first, and at least half of the guesses are right."
        " In a healthy system, nothing is blamed.",
    ),
    Metric("root_cause_precision", "share", "Blamed entities that are root causes."),
    Metric("root_cause_recall", "share", "Root causes that are blamed."),
    Metric("root_cause_f1", "share", "The harmonic mean of root-cause precision and recall."),
    *(
        Metric(f"root_cause_f1_at_{k}", "share", f"Root-cause F1 of the first {k} blamed.")
        for k in CUTOFFS
    ),
    Metric(
        "root_cause_proximity",
        "share",
        "Root-cause F1 in which a miss earns 1 / (1 + its hops from a root cause).",
    ),
    Metric("propagation_f1", "share", "F1 of the steps by which the fault is said to spread."),
    diagnosis_seconds,
    Metric(
        "repair_seconds",
        "seconds",
        "Time to repair: working time until the change that ended the incident for good, and "
        "infinite without one.",
    ),
)
