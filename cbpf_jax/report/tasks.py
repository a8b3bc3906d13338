"""The audit's stages in a user's words."""

import re

_STAGE = re.compile(
    r"(?P<turned>as_stored_)?(?:round(?P<round>\d+)_)?(?P<kind>[a-z_]+?)(?P<number>\d*)(?=: |$)"
)
_DIGESTS = re.compile(r"(\w+) was '(?:[0-9a-f]{16,})?' and is now '(?:[0-9a-f]{16,})?'")
_INPUTS = {"fingerprint": "images", "decisions_sha256": "decisions"}
_TASKS = {
    "suspect": "Training a small network on the set",
    "proposals": "Finding groups",
    "witness": "Training witness",
    "probe": "Learning what the disputed labels share",
    "probe_scores": "Finding more like the disputed labels",
    "evidence": "Testing groups",
    "seeds": "Choosing examples of the poison",
    "composite": "Separating the poison from the rest",
    "teacher": "Learning from the labelled images",
    "gathering": "Labelling the pool",
    "defended": "Training your model on the kept images",
}


def in_plain_words(line: str) -> str:
    """Replaces any stage's name with which a line begins, and digests that it compares."""
    line = _DIGESTS.sub(lambda found: f"the {_INPUTS.get(found[1], found[1])} changed", line)
    stage = _STAGE.match(line)
    if not stage or stage["kind"] not in _TASKS:
        return line
    task = f"{_TASKS[stage['kind']]} {stage['number']}".rstrip()
    task += f" (search {stage['round']})" if stage["round"] else ""
    task += " (without orientation tags)" if stage["turned"] else ""
    return task + line[stage.end() :]
