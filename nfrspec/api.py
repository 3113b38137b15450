"""All that a plugin may import from nfrspec. Every other module is internal."""

from nfrspec.agent import Agent, Session
from nfrspec.clock import covered
from nfrspec.documents import folder_of, parse_yaml, path_at, plain, problem_at, read_yaml
from nfrspec.domain import Domain, Environment, Scenario, Tool, Verdict
from nfrspec.errors import (
    AgentError,
    InfraError,
    InputError,
    LimitReached,
    Problem,
    Problems,
    ToolError,
    TransientError,
    Ungraded,
    describe,
    unknown,
)
from nfrspec.files import Json, digest, read_text
from nfrspec.gate import Gate, Offer, Operator, Result
from nfrspec.hooks import Factory, hookimpl
from nfrspec.importing import Imported, Importer, digest_of_notes
from nfrspec.job import Executor, Job
from nfrspec.meter import Meter
from nfrspec.metrics import Metric, metric, metrics_in
from nfrspec.models import Backend, Message, Prices, Reply, Request, ToolCall
from nfrspec.permissions import matches
from nfrspec.programs import Program, cache_folder, find_program
from nfrspec.record import (
    Access,
    Action,
    Change,
    Decision,
    Ended,
    Event,
    Measures,
    Missing,
    ModelCall,
    Note,
    Observed,
    Ready,
    Record,
    Trial,
    Usage,
    Value,
    Wait,
)
from nfrspec.remote import RemoteJob
from nfrspec.resources import Resources
from nfrspec.scenario_files import SCENARIO_SOURCES, load_scenarios, scenario_schema
from nfrspec.schema import check, object_schema
from nfrspec.secrets import excerpt, keep_secret, redact
from nfrspec.teardown import with_teardown
from nfrspec.telemetry import Telemetry
from nfrspec.terminal import say
from nfrspec.workload import Workload

__all__ = [
    "SCENARIO_SOURCES",
    "Access",
    "Action",
    "Agent",
    "AgentError",
    "Backend",
    "Change",
    "Decision",
    "Domain",
    "Ended",
    "Environment",
    "Event",
    "Executor",
    "Factory",
    "Gate",
    "Imported",
    "Importer",
    "InfraError",
    "InputError",
    "Job",
    "Json",
    "LimitReached",
    "Measures",
    "Message",
    "Meter",
    "Metric",
    "Missing",
    "ModelCall",
    "Note",
    "Observed",
    "Offer",
    "Operator",
    "Prices",
    "Problem",
    "Problems",
    "Program",
    "Ready",
    "Record",
    "RemoteJob",
    "Reply",
    "Request",
    "Resources",
    "Result",
    "Scenario",
    "Session",
    "Telemetry",
    "Tool",
    "ToolCall",
    "ToolError",
    "TransientError",
    "Trial",
    "Ungraded",
    "Usage",
    "Value",
    "Verdict",
    "Wait",
    "Workload",
    "cache_folder",
    "check",
    "covered",
    "describe",
    "digest",
    "digest_of_notes",
    "excerpt",
    "find_program",
    "folder_of",
    "hookimpl",
    "keep_secret",
    "load_scenarios",
    "matches",
    "metric",
    "metrics_in",
    "object_schema",
    "parse_yaml",
    "path_at",
    "plain",
    "problem_at",
    "read_text",
    "read_yaml",
    "redact",
    "say",
    "scenario_schema",
    "unknown",
    "with_teardown",
]
