"""JUnit XML, which every CI service can show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from nfrspec.base.files import write_whole
from nfrspec.base.terminal import printable

_TAGS = {"failed": "failure", "skipped": "skipped"}


@dataclass(frozen=True)
class Case:
    name: str
    result: Literal["passed", "failed", "skipped"]
    detail: str


def write_junit(path: Path, suites: Mapping[str, Sequence[Case]]) -> None:
    root = Element("testsuites", name="nfrspec")
    for title, cases in suites.items():
        name, results = printable(title), [case.result for case in cases]
        failures, skipped = str(results.count("failed")), str(results.count("skipped"))
        suite = SubElement(root, "testsuite", name=name, tests=str(len(cases)))
        suite.attrib.update(failures=failures, errors="0", skipped=skipped)
        for case in cases:
            element = SubElement(suite, "testcase", classname=name, name=printable(case.name))
            if case.result in _TAGS:
                SubElement(element, _TAGS[case.result], message=printable(case.detail))
            SubElement(element, "system-out").text = printable(case.detail)
    indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, tostring(root, "utf-8", xml_declaration=True).decode() + "\n")
