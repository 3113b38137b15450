"""Reads a policy's text for what no engine may run, and for what regopy may get wrong."""

import re
from collections.abc import Iterator
from itertools import accumulate

FORBIDDEN = frozenset({"http.send", "net.lookup_ip_addr", "opa.runtime"})
# The functions on which the tests compare regopy with opa. It gets some others silently wrong.
COMPARED = frozenset(
    """abs array.concat array.slice concat contains count endswith indexof intersection is_array
    is_boolean is_null is_number is_object is_set is_string lower numbers.range object.get
    object.keys object.remove object.union print regex.match replace set split sprintf startswith
    substring sum to_number trim trim_prefix trim_space trim_suffix type_name union upper
    walk""".split()  # noqa: SIM905
)
_KEYWORDS = frozenset({"if", "in", "not", "else", "some", "every", "as", "with"})
_TEXT = re.compile(r'"(?:\\.|[^"\\\n])*"|`[^`]*`|#.*')


def _code(policy: str) -> str:
    """The policy without its comments, and with every string emptied."""
    return _TEXT.sub(lambda found: "" if found[0][0] == "#" else '""', policy)


def calls(policy: str) -> set[str]:
    """The functions that a policy calls and does not define."""
    code = _code(policy)
    called = set(re.findall(r"(?<![\w.])([A-Za-z_][\w.]*)\(", code))
    heads = r"(?m)^[ \t]*(?:default +)?(\w+)\(.*\)[ \t]*(?::=|=(?!=)|if\b|\{)|^(\w+)\("
    own = {name for pair in re.findall(heads, code) for name in pair}
    return {name for name in called - own - _KEYWORDS if not name.startswith("data.")}


def with_new_sets(policy: str) -> str:
    """`deny[m] {` as `deny contains m if {`, which regopy can run, if OPA took it before 1.0."""
    code = _code(policy)
    imported = set(re.findall(r"import future\.keywords\.?(\w*)", code))
    used = set(re.findall(r"\b(if|in|contains|every)\b(?!\()", code))
    if "rego.v1" in code or ("" not in imported and used - imported):
        return policy
    head = r"(?m)^([ \t]*\w+)\[((?:[^][\n]|\[[^][\n]*\])+)\][ \t]*\{"
    return re.sub(head, r"\1 contains \2 if {", policy)


def regopy_doubt(policy: str) -> str:
    """The construct on which regopy's verdict cannot be trusted, if the policy has one."""
    code, called = _code(policy), calls(policy)
    if not re.search(r"(?m)^\s*package\s", code):
        return ""  # No engine takes it.
    texts = " ".join(text for text in _TEXT.findall(policy) if text[0] != "#")
    doubts = {
        f"the function {min(called - COMPARED, default='')}": called - COMPARED,
        "flags and classes in regular expressions": "regex.match" in called
        and re.search(r"\(\?[^:]|\[\[:|\\[pPAzQ]", texts),
        "sprintf verbs other than %s, %d and %v": "sprintf" in called
        and re.search(r"%[^sdv]", texts),
        "this partial set in the old syntax, such as deny[message]": re.search(
            r"(?m)^[ \t]*\w+\[.*\][ \t]*\{|^\w+\[.*\][ \t]*$", code
        ),
        "`not` or a comprehension inside `every`": any(
            re.search(r"\bnot\b|\|", body) for body in _every_bodies(code)
        ),
        "`not` before a test of a field that may be absent": any(
            map(_hides_absence, re.findall(r"\bnot\b([^;\n]*)", code))
        ),
        "`some key, value` in an array comprehension": re.search(r"\[[^][]*\|\s*some \w+ *,", code),
        "functions that are called through brackets": re.search(r"\]\(", code),
    }
    return next((construct for construct, found in doubts.items() if found), "")


def _every_bodies(code: str) -> Iterator[str]:
    """The text from each `every` to the end of the block that holds it."""
    for start in re.finditer(r"\bevery\b", code):
        rest = code[start.end() :]
        depths = accumulate((letter in "{[") - (letter in "]}") for letter in rest)
        yield rest[: next((at for at, depth in enumerate(depths) if depth < 0), None)]


def _hides_absence(negated: str) -> bool:
    """opa reads the fields in `not f(a.b)` and `not x in a.b` first, and stops if one is absent."""
    has_field = re.search(r"[\w)\]](\[|\.\w+(?![\w(]))", negated)
    return bool(has_field and re.search(r"\(|\bin\b|!=|[<>]|\[_\]", negated))
