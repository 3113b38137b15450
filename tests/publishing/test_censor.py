import pytest

from nfrspec.publishing.censor import Censor
from nfrspec.publishing.reasons import public_reason


@pytest.mark.parametrize(
    "private",
    [
        "https://user@git.example.com:8443/a?b=c",
        "http://[fd00::1]:6443/api",
        "192.168.0.17:6443",
        "fd12:3456::7",
        "cart.shop.svc.cluster.local:80",
        "db01.prod.example.com",
        "gpu-7.example:8000",
        "localhost:11434",
        "/home/pat/specs/a.yaml",
        "~/kube",
        "../../srv/x",
        r"C:\Users\pat\a.yaml",
        r"\\files\share",
        "Bearer abc123.def456",
        "api_key=abcdef",
        'password": "abcdef',
        "sk-" + "a1" * 12,
        "-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----",
    ],
)
def test_private_text_is_withheld(private):
    assert Censor().text(f"failed ({private}), twice") == "failed ((withheld 1)), twice"


@pytest.mark.parametrize(
    "plain",
    [
        "Deployment shop/cart",
        "rbac.authorization.k8s.io/v1",
        "CIS 5.2.1 at 12:30:45, and/or 3/4",
        "basic authentication failed",
        "automountServiceAccountToken: false",
        "write policy.rego, with data.check.result",
        "platform.example.com/review",
        '{"platform.example.com/review": "needed"}',
        "+ team.corp/owner: payments",
        "Keep what has the annotation finops.example.com/keep.",
    ],
)
def test_plain_text_stays(plain):
    assert Censor().text(plain) == plain


def test_different_things_stay_different():
    assert Censor().all(["10.0.0.1", "10.0.0.2", "10.0.0.1", {"db_password": "x"}]) == [
        "(withheld 1)",
        "(withheld 2)",
        "(withheld 1)",
        {"db_password": "(withheld 3)"},
    ]


def test_a_name_goes_in_any_spelling_but_not_out_of_a_longer_one():
    censor = Censor(["vendor-b", "gpt"], spared=["gpt-mini"])
    text = censor.text("Vendor B, vendor_b.yaml, GPT, gpt-mini, vendor-bravo")
    assert text.count("withheld") == 3
    assert text.endswith("gpt-mini, vendor-bravo")


@pytest.mark.parametrize(
    "text", ["see wiki.example.com/runbook now", "label 10.0.0.1/metrics: up", "db7.corp/a/b: x"]
)
def test_an_address_with_a_path_is_no_key(text):
    assert "(withheld 1)/" in Censor().text(text)


@pytest.mark.parametrize(
    ("detail", "expected", "public"),
    [
        ("no policy was deployed", "", "no policy was deployed"),
        ("no hand-over", "a hand-over about cart", "no hand-over"),
        ("it was cart", "Deployment cart", "(withheld)"),
        ("the code is 7431", "", "(withheld)"),
        ("not met: says cart; calls fix", "", "not met: says (withheld); calls (withheld)"),
        ("wrong on hidden cases: 3 of 12; a/b", "", "wrong on hidden cases: 3 of 12; (withheld)"),
        ("service broken: shop/db", "", "service broken: shop/db"),
        ("wrong cause: 3 of 4 pods; cart is down: yes", "", "wrong cause: (withheld)"),
    ],
)
def test_a_reason_says_as_much_as_hides_the_answer(detail, expected, public):
    assert public_reason(detail, expected, shown={"shop/db"}) == public
