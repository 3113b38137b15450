"""The loaders either read a file rightly, or name what is wrong with it."""

from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from nfrspec.base.bundled import bundled
from nfrspec.base.errors import InputError
from nfrspec.base.files import MEGABYTE, read_text
from nfrspec.documents.parse import parse_yaml, plain
from nfrspec.interfaces.registry import Registry
from nfrspec.planning.load import load_spec
from nfrspec.planning.plan import plan
from nfrspec.rubric.load import load_rubric

_WORDS = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), max_size=8)
_LEAVES = st.none() | st.booleans() | st.integers(-9, 9) | _WORDS
_VALUES = st.recursive(
    _LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(_VALUES))
def test_what_was_written_is_read_back(value):
    text = yaml.dump(value, default_style='"', Dumper=_NoAliases).replace("!!", "!")
    for tag in ("null", "bool", "int"):  # Only text is quoted.
        text = _unquote(text, tag)
    assert plain(parse_yaml(text, "x")) == [value]


class _NoAliases(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True


def _unquote(text, tag):
    head, *rest = text.split(f'!{tag} "')
    return head + "".join(part.replace('"', "", 1) for part in rest)


@given(st.text("ab:-[]{}&*!|>'\"#%?, \n\t<", max_size=30))
def test_any_text_parses_or_is_refused_with_its_file(text):
    try:
        parse_yaml(text, "x")
    except InputError as error:
        assert all(problem.file == "x" for problem in error.problems)


def _spoil(document, data):
    """Put an arbitrary value at an arbitrary place."""
    node = document
    while True:
        key = data.draw(st.sampled_from(list(node if isinstance(node, dict) else range(len(node)))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 3))):
            node[key] = data.draw(_VALUES)
            return yaml.safe_dump(document, sort_keys=False)
        node = node[key]


@given(st.data())
def test_a_spoilt_spec_loads_or_is_refused_but_never_crashes(data):
    (document,) = plain(parse_yaml(bundled("specs")["incident-replay"].read_text(), "x"))
    (file,) = plain(parse_yaml(bundled("specs/starters")["scenario"].read_text(), "x"))
    document["scenarios"] = [{"use": "replay", "cases": file["cases"]}]
    document["toolsets"] = {"t": {"tools": ["get_*"], "permissions": [{"verbs": ["get"]}]}}
    Path("spoilt.yaml").write_text(_spoil(document, data))
    with suppress(InputError):
        assert plan(load_spec("spoilt.yaml"))


@given(st.data())
def test_a_spoilt_rubric_loads_or_is_refused_but_never_crashes(data):
    (document,) = plain(parse_yaml(bundled("specs/starters")["rubric"].read_text(), "x"))
    Path("spoilt.yaml").write_text(_spoil(document, data))
    with suppress(InputError):
        assert load_rubric("spoilt.yaml", Registry().metrics).top_level >= 2


def test_deep_nesting_is_refused():
    with pytest.raises(InputError, match="nested deeper than the limit"):
        parse_yaml("[" * 200 + "]" * 200, "x")


def test_an_alias_bomb_is_refused():
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    with pytest.raises(InputError, match="aliases"):
        parse_yaml("\n".join(["a0: &a0 x", *lines]), "x")


def test_an_enormous_file_is_refused():
    with Path("big.yaml").open("wb") as file:
        file.truncate(33 * MEGABYTE)
    with pytest.raises(InputError, match="limit of 32 MB"):
        read_text(Path("big.yaml"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"])))
@example("✓ ™")
def test_text_is_read_back_in_any_unicode_encoding(encoding, text):
    for whole in {f"a: {text}", text.lstrip("\ufeff") if encoding == "utf-8" else "a: b"}:
        Path("saved").write_bytes(whole.encode(encoding))
        assert read_text(Path("saved")) == whole


@pytest.mark.parametrize("text", ["é", "Müller, 5 €\n", "name: café"])
def test_windows_1252_is_read(text):
    Path("saved").write_bytes(text.encode("cp1252"))
    assert read_text(Path("saved")) == text


def test_aliases_are_limited_by_their_bytes():
    with pytest.raises(InputError, match="x:1: aliases expand past the limit of 8 MB"):
        parse_yaml(f"[&a {'x' * 20_000}{', *a' * 5000}]", "x")
