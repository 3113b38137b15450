import json

import pytest
import yaml

from nfrspec.api import InputError
from nfrspec.plugins.kubernetes.model.kinds import Kind, definition_of
from nfrspec.plugins.kubernetes.model.manifests import read_manifests
from tests.clusters import SHOP, deployment, thing


def test_files_lists_and_exports_give_the_same_objects(tmp_path):
    exported = [
        obj | {"status": {}, "metadata": obj["metadata"] | {"uid": "1", "resourceVersion": "7"}}
        for obj in SHOP
    ]
    (tmp_path / "a.yaml").write_text("---\n" + yaml.safe_dump_all(SHOP) + "---\n", "utf-16")
    (tmp_path / "b.json").write_text(json.dumps({"kind": "List", "items": exported}))
    assert len(read_manifests(tmp_path / "a.yaml")) == len(SHOP)
    assert read_manifests(tmp_path / "a.yaml") == read_manifests(tmp_path / "b.json")


def test_a_custom_kind_needs_its_definition_anywhere_in_the_folder(tmp_path):
    (tmp_path / "a.yaml").write_text(json.dumps(thing("Widget", "w", "example.test/v1")))
    with pytest.raises(InputError, match="unknown kind 'Widget'"):
        read_manifests(tmp_path)
    definition = definition_of(Kind("Widget", "example.test/v1", "widgets", True))
    (tmp_path / "b.yaml").write_text(json.dumps(definition))
    assert len(read_manifests(tmp_path)) == 2


def test_each_mistake_is_reported_at_its_line(tmp_path):
    wrong = deployment("web", {"securityContext": {"privilegd": True}})
    text = yaml.safe_dump_all([wrong, SHOP[5], SHOP[5]])
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError) as raised:
        read_manifests(tmp_path / "a.yaml")
    typo, twice = raised.value.problems
    assert "privilegd" in text.splitlines()[typo.line - 1] and "'privileged'?" in typo.message
    assert "ConfigMap/shop/flags is defined twice" in twice.message


@pytest.mark.parametrize("text", ["", "words", "[1]", "kind: 3", "kind: List\nitems: 3", "a: [b"])
def test_what_is_no_manifest_is_an_error_that_names_the_file(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=r"a\.yaml"):
        read_manifests(tmp_path / "a.yaml")


@pytest.mark.corpus
def test_the_opentelemetry_demo_loads(corpus):
    assert len(read_manifests(corpus / "otel-demo" / "opentelemetry-demo.yaml")) == 84
