"""Names for the places on a page. They come from what stands there, so every copy has the same."""

import re

from nfrspec.record.events import Trial

_UNSAFE = re.compile(r"[^A-Za-z0-9_.@-]")


def address(*parts: object) -> str:
    """It serves unchanged as an id, a fragment and a step of a path. No two things share one."""
    return "~".join(_UNSAFE.sub(_escaped, str(part)) for part in parts)


def _escaped(match: re.Match[str]) -> str:
    return "".join(f"={byte:02X}" for byte in match[0].encode(errors="surrogatepass"))


def trial_address(trial: Trial, owner: str = "") -> str:
    """`owner` tells an agent's runs apart, where one page holds several."""
    return address(owner or trial.agent, trial.scenario, trial.condition, trial.repeat)
