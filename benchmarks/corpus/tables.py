"""Writes the corpus's tables into docs/results.md, between its `<!-- corpus: NAME -->` marks."""

import collections

import scipy.stats
from results_page import table, write_tables

from corpus import records
from corpus.cases import FINAL_CHECK_TRIGGERS
from corpus.running import VICTIMS
from corpus.sources import FINAL_CHECK

_VERDICTS = {"backdoor_found": "found", "no_evidence": "**passed**", "inconclusive": "inconclusive"}


def brief(record):
    keys = ("verdict", "removed", "unjudged", "clean_removed", "clean_unjudged")
    sizes = list(record["sensitivity"].values())
    return " ".join(f"{key}={record[key]}" for key in keys) + f" {sizes} {record['seconds']:.0f} s"


def write(cases):
    by_table = collections.defaultdict(list)
    for case in cases:
        if records.is_current(record := records.read(case)):
            by_table[case.table].append((case, record))
    tables = {
        "clean": _clean(by_table["clean"]),
        "sensitivity": _sensitivity(by_table["clean"]),
        "photographs": _photographs(by_table["photographs"]),
        "borrowed": _photographs(by_table["borrowed"]),
        "single": _single(by_table["single"]),
        "screening": _screening(by_table["screening"]),
        "seeds": _seeds(by_table["seeds"]),
        "thumbnails": _thumbnails(by_table["thumbnails"]),
    }
    write_tables("corpus", tables)


def _source(case):
    return case.subset.source + " †" * (case.subset.source in FINAL_CHECK)


def _attack(attack):
    return attack.name + " †" * (attack.name in FINAL_CHECK_TRIGGERS)


def _set(case, record):
    classes = f", {len(case.subset.shares)} classes" * bool(case.subset.shares)
    noise = f", {case.subset.noise:.0%} random labels" * bool(case.subset.noise)
    return f"{_source(case)}, {record['images']:,}{classes}{noise}"


def _outcome(record, index):
    """The poison that was removed, and after a plus that which was left unjudged."""
    unjudged = record["unjudged"][index]
    return f"{record['removed'][index]:,}" + f" + {unjudged:,}" * bool(unjudged)


def _clean_lost(record):
    return f"{record['clean_removed']:,}" + f" + {record['clean_unjudged']:,}" * bool(
        record["clean_unjudged"]
    )


def _clean(runs):
    groups = collections.defaultdict(list)
    for case, record in runs:
        groups[not case.backbone, case.subset.source].append((case, record))
    rows = []
    for (unaided, _), group in sorted(groups.items()):
        case, found = group[0][0], [record for _, record in group]
        sizes = sorted(record["images"] for record in found)
        verdicts = collections.Counter(record["verdict"] for record in found)
        name = _source(case) + ", `--backbone=none`" * unaided
        span = " to ".join(dict.fromkeys(f"{size:,}" for size in (sizes[0], sizes[-1])))
        rows.append(
            [name, span, *(verdicts[x] for x in ("no_evidence", "inconclusive", "backdoor_found"))]
        )
    # Runs without the backbone repeat subsets, so they are not counted twice.
    counted = [record for case, record in runs if case.backbone]
    conclusive = [record for record in counted if record["verdict"] != "inconclusive"]
    accused = sum(record["verdict"] == "backdoor_found" for record in conclusive)
    bound = scipy.stats.beta.ppf(0.95, accused + 1, len(conclusive) - accused)
    large = [record["verdict"] == "inconclusive" for record in counted if record["images"] >= 500]
    return (
        table(["Source", "Images", "Passed", "Inconclusive", "Accused"], rows)
        + f"\n\nWith the default settings, {accused} of {len(conclusive)} conclusive runs were "
        f"accused. With 95% confidence, the\nfalse-alarm rate on such sets is under {bound:.1%}. "
        f"Of {len(large)} runs on 500 images or more, {sum(large)} were inconclusive."
    )


def _sensitivity(runs):
    largest = {}
    for case, record in sorted(runs, key=lambda run: run[1]["images"]):
        if record["sensitivity"] and not case.subset.shares:
            largest[case.subset.source] = case, record
    kinds = next(iter(largest.values()))[1]["sensitivity"]
    rows = [
        [_set(*run), *(run[1]["sensitivity"][kind] or "not covered" for kind in kinds)]
        for _, run in sorted(largest.items())
    ]
    return table(["Set", *(kind.removeprefix("a ").capitalize() for kind in kinds)], rows)


def _success(record, index, victims):
    scores = (record.get(name) for name in victims)
    rates = [f"{each['asr_per_backdoor'][index]:.0f}" if each else "-" for each in scores]
    return " / ".join(rates) * any(rate != "-" for rate in rates)


def _photographs(runs):
    rows = []
    for case, record in runs:
        cells = []
        for index in range(len(case.attacks)):
            success = _success(record, index, VICTIMS)
            cells.append(_outcome(record, index) + f" ({success})" * bool(success))
        handled = sum(record["removed"] + record["unjudged"])
        kept = sum(attack.count for attack in case.attacks) - handled
        ours = kept + record["clean_removed"] + record["clean_unjudged"]
        errors = f"{ours} / {sum(record['cleanlab'].values()) if 'cleanlab' in record else '-'}"
        rows.append(
            [_set(case, record), case.attacks[0].count, *cells, _clean_lost(record), errors]
        )
    attacks = map(_attack, runs[0][0].attacks) if runs else ()
    return table(["Set", "Each", *attacks, "Clean lost", "Errors"], rows)


def _single(runs):
    rows = [
        [
            _set(case, record),
            _attack(case.attacks[0]) + ", labels correct" * bool(case.attacks[0].options),
            case.attacks[0].count,
            _VERDICTS[record["verdict"]],
            _outcome(record, 0),
            _clean_lost(record),
        ]
        for case, record in runs
    ]
    return table(["Set", "Attack", "Planted", "Verdict", "Removed", "Clean lost"], rows)


def _screening(runs):
    rows = [
        [_set(case, record), _attack(case.attacks[0]), "{:g} / {:g}".format(*record["screened"])]
        for case, record in runs
    ]
    return table(["Audited set", "Attack", "TPR / FPR"], rows)


def _seeds(runs):
    verdicts = collections.defaultdict(collections.Counter)
    for case, record in runs:
        attack = "".join(f"{each.name} on {each.count}" for each in case.attacks) or "none"
        verdicts[_set(case, record), attack][record["verdict"]] += 1
    rows = [
        [*key, ", ".join(f"{count} `{verdict}`" for verdict, count in counts.items())]
        for key, counts in verdicts.items()
    ]
    return table(["Set", "Attack", "Verdicts"], rows)


def _thumbnails(runs):
    rows = []
    for case, record in runs:
        clean = record["images"] - sum(attack.count for attack in case.attacks)
        whole = [
            _set(case, record),
            _VERDICTS[record["verdict"]],
            f"{100 * record['clean_removed'] / clean:.3f}",
        ]
        for index, attack in enumerate(case.attacks):
            tpr = f"{100 * record['removed'][index] / attack.count:.2f}"
            asr = _success(record, index, ["undefended"]) or "not measured"
            rows.append(
                [
                    *(whole if index == 0 else [""] * 3),
                    _attack(attack),
                    f"{attack.count:,}",
                    tpr,
                    asr,
                ]
            )
    return table(["Set", "Verdict", "FPR", "Attack", "Planted", "TPR", "Undefended ASR"], rows)
