"""Three ways to put a model to work. The meter's limit on steps ends each of their loops."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from nfrspec.api import SUBMIT_FILE, Agent, Json, Session
from nfrspec.plugins.agents.model.conversation import Conversation, described, final_answer

_ROLE = "You are an IT operations engineer."
_WITH_TOOLS = (
    f"{_ROLE} Use the tools to do the task. Look before you change anything, change only what "
    "the task needs, and give a reason for each change. When you are done, answer without "
    "calling a tool."
)
_FILES = (
    "To hand in a file, write a line with its name and then its content in a code fence. "
    "These names are accepted:"
)
_LIST_ITEM = re.compile(r"^ ?(?:[-*•]|(?:Step )?\d+[.):]) +(\S.*)", re.M)
_FENCED = r"^(?P<fence>`{3,})[^\n`]*\n(?P<content>.*?)^(?P=fence)"


class ModelAgent(Agent):
    backend = "required"
    default_prompts: ClassVar[Mapping[str, str]]

    def __init__(self, options: Json) -> None:
        self._prompts: dict[str, str] = {**self.default_prompts, **options.get("prompts", {})}


class React(ModelAgent):
    default_prompts: ClassVar = {"system": _WITH_TOOLS}

    async def run(self, session: Session) -> str:
        return await Conversation(session, self._prompts["system"]).work(session.goal, "act")


class PlanExecute(ModelAgent):
    """A planner without tools gives steps to an executor, and hears how each one went."""

    default_prompts: ClassVar = {
        "system": _WITH_TOOLS,
        "plan": "Plan this task for a colleague who has these tools. Reply only with a numbered "
        "list of at most five steps.",
        "execute": "Do this step only, then report what you did and found:",
        "replan": "If the task is done, reply with FINAL_ANSWER: and then the answer that the "
        "task asks for. Otherwise reply with PLAN: and a numbered list of the steps that remain.",
    }

    async def run(self, session: Session) -> str:
        prompts, task = self._prompts, session.goal
        planner = Conversation(session, "", tools=False)
        executor = Conversation(session, prompts["system"])
        brief = f"{task}\n\n{described(session.gate.tools)}\n\n{prompts['plan']}"
        plan, context = await planner.ask(brief, "plan"), f"{task}\n\n"
        while True:
            step = next(iter(_LIST_ITEM.findall(plan)), plan or "Do the whole task.")
            order = f"{context}The plan:\n{plan}\n\n{prompts['execute']} {step}"
            report, context = await executor.work(order, "execute"), ""
            news = f"Step: {step}\nReport: {report}\n\n{prompts['replan']}"
            plan = await planner.ask(news, "replan")
            if (answer := final_answer(plan)) is not None:
                return answer
            if "PLAN:" not in plan and not _LIST_ITEM.match(plan):
                return plan


class TwoPass(ModelAgent):
    """Sees the goal and nothing else, so it shows what a model can do without looking."""

    default_prompts: ClassVar = {
        "system": f"{_ROLE} You have no tools. Work from the task's text alone.",
        "draft": "Draft your answer.",
        "check": "Check your draft against the task, and mend any mistake. Reply with "
        "FINAL_ANSWER: and then the whole answer, in the form that the task asks for.",
    }

    async def run(self, session: Session) -> str:
        prompts, names = self._prompts, session.deliverables
        form = f"\n{_FILES} {', '.join(names)}" if names else ""
        talk = Conversation(session, prompts["system"], tools=False)
        draft = await talk.ask(f"{session.goal}\n\n{prompts['draft']}{form}", "draft")
        check = await talk.ask(prompts["check"] + form, "check")
        for name, content in (_files(draft, names) | _files(check, names)).items():
            await session.gate.call(SUBMIT_FILE, {"name": name, "content": content})
        # A check that rambles, and never comes to an answer, does not spoil the draft.
        return final_answer(check) or final_answer(draft) or draft


def _files(text: str, names: Sequence[str]) -> dict[str, str]:
    """The fenced block after each file's name. A lone file needs no name."""
    files = {}
    for name in names:
        named = re.search(rf"{re.escape(name)}[^\w\n]*\n+{_FENCED}", text, re.M | re.S)
        if found := named or (len(names) == 1 and re.search(_FENCED, text, re.M | re.S)):
            files[name] = found["content"]
    return files
