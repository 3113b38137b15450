"""Finds the names that a vendor's copy must not hold."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from nfrspec.base.bundled import PACKAGE
from nfrspec.base.files import Json
from nfrspec.base.terminal import say
from nfrspec.publishing.censor import Censor
from nfrspec.record.record import Record
from nfrspec.scoring.score import Scored

# Words of operations that people also call agents by.
_EVERYDAY = """active admin agent auditor auto backup base baseline basic best big blue bold bot
    broken busy cache canary careful cautious cheap clean cloud cluster cold control critical
    current default direct dry eager empty external failed fast first fix fixed full good greedy
    green healthy heavy helper high hot idle internal large last latest lazy legacy light live local
    low main manual memory minimal model monitor naive new next node none normal null old one open
    operator other passed plain policy previous primary production quick quiet random react ready
    reckless red remote rule rules safe script second secure service simple slow small smart stable
    staging standard steady strict strong test third tiny two weak wild worker wrong"""
_SHORTEST_SEED = 6  # A shorter one was not drawn at random, and would match many a number.


@dataclass(frozen=True)
class Censors:
    """To blank a common word would spoil the sentence, and let a reader guess the name from it."""

    strict: Censor  # for what the organiser wrote, who may well speak of the other agents
    of_work: Censor  # for scenarios, trials and rubrics: it leaves names that are common words


def censors(scored: Scored, vendor: str | None) -> Censors:
    specs = [run.manifest.get("spec", {}) for run in scored.runs]
    # A message may name the host of an address without the rest.
    private = re.findall(r"\w://(?:[^/\s\"@]*@)?([\w.-]+)", json.dumps(specs))
    seeds = (str(run.manifest.get("seed", "")) for run in scored.runs)
    private += [seed for seed in seeds if len(seed) >= _SHORTEST_SEED]
    makes = {(t.agent, t.model, t.family) for run in scored.runs for t in run.trials.values()}
    own = {word for make in makes if vendor in (None, make[0]) for word in _spellings(*make)}
    everyone = _spellings(*chain(*makes, *map(_entered, specs))) if vendor else set()
    common = _common_words({name.lower() for name in everyone - own}, scored, vendor)
    proper = {name for name in everyone if name.lower() not in common}
    _warn_of_rubric(Censor(proper, spared=own), scored)
    strict = Censor([*everyone, *private], spared=own)
    return Censors(strict, Censor([*proper, *private], spared=own, aliases=strict.aliases))


def _spellings(*names: str) -> set[str]:
    """With "gpt-4o" for "openai/gpt-4o"."""
    return {*names, *(name.rpartition("/")[2] for name in names)}


def _entered(spec: Json) -> Iterator[str]:
    """A spec's agents and models, of which `--agent` may have left some out of the run."""
    yield from spec.get("agents", ())
    for backend in spec.get("backends", {}).values():
        models = backend.get("model", [])
        for model in models if isinstance(models, list) else [models]:
            yield str(model.get("name", "") if isinstance(model, dict) else model)


def _common_words(names: set[str], scored: Scored, vendor: str | None) -> set[str]:
    """The names that are everyday words, or that the exam itself uses without a capital."""
    common = names.intersection(_EVERYDAY.split())
    if not (unknown := {name for name in names - common if name.isalpha()}):
        return common
    rubrics = (path.read_text() for path in (PACKAGE / "specs" / "rubrics").glob("*.yaml"))
    own = (key for key, (_, trial) in scored.homes.items() if trial.agent == vendor)
    texts = chain(rubrics, chain.from_iterable(map(_of_the_exam, scored.records(own))))
    pattern = re.compile(rf"(?<![\w@-])(?:{'|'.join(unknown)})(?![\w@])")
    return common.union(*map(pattern.findall, set(texts)))


def _of_the_exam(record: Record) -> Iterable[str]:
    said = (action.output for action in record.all_actions if action.status == "ok")
    return record.trial.title, record.ready.goal, *said


def _warn_of_rubric(rivals: Censor, scored: Scored) -> None:
    rubric = scored.rubric
    attested = (criterion.metric for criterion in rubric.criteria if criterion.attested)
    ids = (dimension.id for dimension in rubric.dimensions)
    for name in (*rubric.derived, *rubric.judged.values(), *ids, *attested):
        if rivals.names(name) != name:
            say(f"warning: '{name}' names another agent, and stays unless the rubric renames it")
