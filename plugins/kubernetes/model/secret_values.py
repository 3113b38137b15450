"""Hides the values of Kubernetes Secrets, in objects and in the text that tools print of them."""

import re
from typing import Any

MASK = "[redacted]"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_SECTIONS = ("data", "stringData")
_QUOTE = r"""\\*["']?"""  # JSON inside a JSON text has its quotes escaped.
_KIND = re.compile(rf"kind{_QUOTE}: *{_QUOTE}Secret(List)?\b")
_SECTION = r"\b(?:data|stringData)"
_IN_BRACES = re.compile(rf'({_SECTION}{_QUOTE}: *\{{)((?:(\\*").*?(?<!\\)\3|[^{{}}])*)')
_INDENTED = re.compile(rf"^(( *)(- )?{_SECTION}: *\n)((?:\2(?(3)  ) +.*\n?)+)", re.MULTILINE)
_LITERAL = re.compile(r"""(--from-literal[= ]['"]?[\w.-]+=)(?:'[^']*'|"[^"]*"|[^\s"']+)""")
_QUOTED_VALUE = re.compile(r'(?<=")(: *)(\\*")(?:.*?)(?<!\\)\2')


def without_secret_values(node: Any) -> Any:
    if isinstance(node, str):
        node = _LITERAL.sub(rf"\1{MASK}", node) if "create secret" in node else node
        if not _KIND.search(node):
            return node
        return _INDENTED.sub(_block, _IN_BRACES.sub(_braces, node))
    if node.get("kind") == "SecretList" and isinstance(items := node.get("items"), list):
        return node | {"items": [_masked(i) if isinstance(i, dict) else i for i in items]}
    if str(node.get("kind")).lower() not in ("secret", "secrets"):
        return node
    patch = node.get("patch")  # of a tool's call
    hidden = _masked(patch) if isinstance(patch, dict) else MASK
    return _masked(node) | ({"patch": hidden} if patch else {})


def _masked(secret: dict[str, Any]) -> dict[str, Any]:
    sections = (name for name in _SECTIONS if isinstance(secret.get(name), dict))
    masked = secret | {name: dict.fromkeys(secret[name], MASK) for name in sections}
    metadata = secret.get("metadata")
    annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
    if isinstance(annotations, dict) and LAST_APPLIED in annotations:  # a copy of the whole Secret
        masked["metadata"] = secret["metadata"] | {
            "annotations": annotations | {LAST_APPLIED: MASK}
        }
    return masked


def _braces(match: re.Match[str]) -> str:
    values, found = _QUOTED_VALUE.subn(rf"\1\2{MASK}\2", match[2])
    return match[1] + (values if found or not values.strip() else MASK)


def _block(match: re.Match[str]) -> str:
    """Keeps the keys. The lines of a value that has several are indented further, and go."""
    indent = re.match(" *", match[4])
    keys = re.findall(rf"^{indent[0] if indent else ''}[\w.\"'-]+:", match[4], re.MULTILINE)
    return match[1] + "".join(f"{key} {MASK}\n" for key in keys)
