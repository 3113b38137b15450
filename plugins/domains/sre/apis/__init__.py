"""The windows that real agents look through on `cluster: local`: kubectl, Prometheus and Jaeger."""

from nfrspec.api import Program

PROMETHEUS = Program("prometheus", "PromQL for `sre` on `cluster: local`", "prometheus")
TOOLS = ("prometheus", "jaeger")
