"""All that a plugin may import from nfrspec. Every other module is internal."""

from nfrspec.base.errors import (
    AgentError,
    InfraError,
    InputError,
    LimitReached,
    PermanentError,
    Problem,
    Problems,
    ToolError,
    TransientError,
    Ungraded,
    describe,
    unknown,
)
from nfrspec.base.files import Json, digest, file_hash, read_bytes, read_text, replacing
from nfrspec.base.intervals import covered
from nfrspec.base.patterns import matches
from nfrspec.base.programs import Program, cache_folder, find_program
from nfrspec.base.secrets import Masker, excerpt, keep_secret, redact
from nfrspec.base.teardown import with_teardown
from nfrspec.base.terminal import say
from nfrspec.documents.parse import (
    altered_numbers,
    folder_of,
    parse_yaml,
    path_at,
    plain,
    problem_at,
    read_yaml,
)
from nfrspec.documents.schema import check, object_schema
from nfrspec.interfaces.agent import Agent, Session
from nfrspec.interfaces.backend import (
    Backend,
    Message,
    ModelMeter,
    Prices,
    Reply,
    Request,
    ToolCall,
)
from nfrspec.interfaces.domain import Domain, Environment, Scenario, Verdict
from nfrspec.interfaces.executor import Executor, PreparedJob
from nfrspec.interfaces.hooks import Factory, hookimpl
from nfrspec.interfaces.importer import Imported, Importer, digest_of_notes
from nfrspec.interfaces.metric import Metric, metric, metrics_in
from nfrspec.interfaces.operator import Operator
from nfrspec.interfaces.part import Emit, Part, Resources
from nfrspec.interfaces.scenario_files import (
    SCENARIO_SOURCES,
    VARY_OPTION,
    load_scenarios,
    scenario_schema,
    select,
)
from nfrspec.interfaces.telemetry import Telemetry
from nfrspec.interfaces.tools import HAND_OVER, SUBMIT_FILE, ActionGate, Offer, Result, Tool
from nfrspec.record.breakdown import Workload
from nfrspec.record.events import (
    Access,
    Action,
    Change,
    Decision,
    Ended,
    Engine,
    Event,
    Measures,
    Missing,
    ModelCall,
    Note,
    Observed,
    Ready,
    Started,
    Trial,
    Usage,
    Value,
    Wait,
)
from nfrspec.record.record import Record
from nfrspec.running.job import Job
from nfrspec.running.remote import RemoteJob
from nfrspec.trial.gate import Gate
from nfrspec.trial.meter import Meter

__all__ = [
    "HAND_OVER",
    "SCENARIO_SOURCES",
    "SUBMIT_FILE",
    "VARY_OPTION",
    "Access",
    "Action",
    "ActionGate",
    "Agent",
    "AgentError",
    "Backend",
    "Change",
    "Decision",
    "Domain",
    "Emit",
    "Ended",
    "Engine",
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
    "Masker",
    "Measures",
    "Message",
    "Meter",
    "Metric",
    "Missing",
    "ModelCall",
    "ModelMeter",
    "Note",
    "Observed",
    "Offer",
    "Operator",
    "Part",
    "PermanentError",
    "PreparedJob",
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
    "Started",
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
    "altered_numbers",
    "cache_folder",
    "check",
    "covered",
    "describe",
    "digest",
    "digest_of_notes",
    "excerpt",
    "file_hash",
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
    "read_bytes",
    "read_text",
    "read_yaml",
    "redact",
    "replacing",
    "say",
    "scenario_schema",
    "select",
    "unknown",
    "with_teardown",
]
