import json
from pathlib import Path

import pytest

# m5 costs 10 a day, began to rise on the 13th, and is up by 20 on the day. big is only big.
BILL = """\
date,account_id,application,instance_family,num_instances,unblended_cost
9/10/2025,acme,shop,m5,1,10
9/10/2025,acme,shop,big,9,900
9/11/2025,acme,shop,m5,1,10
9/11/2025,acme,shop,big,9,900
9/13/2025,acme,shop,m5,2,20
9/13/2025,acme,shop,big,9,900
9/14/2025,acme,shop,m5,3,30
9/14/2025,acme,shop,big,9,901
9/14/2025,acme,mail,t3,1,4.5
9/14/2025,other,shop,big,50,5000
9/15/2025,acme,shop,m5,3,32
"""


@pytest.fixture
def own_bill():
    """A spec's scenarios: one case on a bill of one's own."""

    def scenarios(text=BILL, **case):
        Path("bill.csv").write_text(text)
        usual = {"id": "own", "bill": "bill.csv", "date": "2025-09-14", "account_id": "acme"}
        case = usual | {"causes": [{"name": "m5", "type": "Instance Family"}]} | case
        return [{"use": "finops", "cases": [{k: v for k, v in case.items() if v is not None}]}]

    return scenarios


@pytest.fixture
def ask(run):
    """What the tools say to these calls, each a name and its arguments."""

    def replies(scenarios, *calls):
        steps = [{"tool": tool, "arguments": arguments} for tool, arguments in calls]
        result = run({"scenarios": scenarios, "agents": {"a": {"use": "script", "steps": steps}}})
        texts = [e["output"] for e in result.events("Action") if "output" in e]
        return [json.loads(text) if text.startswith("{") else text for text in texts]

    return replies
