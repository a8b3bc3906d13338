"""The tables of both papers. A run without a record is left out, or shown as a dash."""

from results_page import table, write_tables

from cbpf_jax import config_files
from papers import records, runs

_NAMES = {
    "badnets": "BadNets",
    "blend": "Blend",
    "bpp": "BPP",
    "wanet": "WaNet",
    "sig": "SIG",
    "refool": "Refool",
    "badnets_rare": "BadNets, 1%",
    "blend_rare": "Blend, 1%",
    "clean": "Clean",
}
_FILTERS = {
    "audit": "The audit",
    "gap": "CBPF",
    "confusion": "Confusion",
    "scan": "SCAn",
    "strip": "STRIP",
    "spectre": "SPECTRE",
    "spectral": "Spectral",
    "clustering": "Clustering",
}


def write():
    tables = {
        "published": _published(),
        "cbpf": _cbpf(),
        "wanet": _wanet(),
        "filters": _filters(),
        "fixmatch": _fixmatch(),
        "variations": _variations(),
        "figure_1": _figure_1(),
    }
    write_tables("papers", tables)


def _figure(record, part, key, digits=1):
    value = (record or {}).get(part, {}).get(key)
    return "-" if value is None else f"{value:.{digits}f}"


def _rates(record):
    both = (_figure(record, "filter", key, 2) for key in ("tpr", "fpr"))
    return " / ".join(both) if record else "-"


def _scores(record, model):
    both = (_figure(record, model, key) for key in ("accuracy", "asr"))
    return ", ".join(both) if model in (record or {}) else "-"


def _hardware(record):
    kind, devices, precision = record["backend"].split(", ")
    return f"CPU, {precision}" if kind == "cpu" else devices.split()[3]


def _first(*names, like=None):
    """The first record of these runs, from the same hardware as `like` if that is given."""
    found = (record for name in names for record in records.read(name))
    return next((x for x in found if not like or x["backend"] == like["backend"]), None)


def _flags(record, usual):
    own = [x.removeprefix("--config.") for x in record["arguments"] if x not in usual]
    return ", ".join(f"`{flag}`" for flag in own)


def _published():
    study = config_files.read(config_files.locate("sweeps/cbpf_tables_3_4")).study
    figures = {(run["attack.name"], run["defence"]): each for run, each in study.published}

    def row(title, defence, form):
        return [title, *(form.format(*figures[x, defence].values()) for x in runs.ATTACKS)]

    rows = [row(_FILTERS.get(x, "CBPF"), x, "{4} / {5}") for x in ("cbpf", "scan", "strip")]
    rows += [row("Undefended", "cbpf", "{0}, {1}"), row("After CBPF", "cbpf", "{2}, {3}")]
    return table(["Published", *map(_NAMES.get, runs.ATTACKS)], rows)


def _cbpf():
    rows = [
        [
            *(_NAMES[name], _figure(record, "filter", "seed_purity"), _rates(record)),
            _scores(_first(f"cbpf_attack-{name}"), "undefended"),
            *(_scores(record, model) for model in ("undefended", "defended")),
        ]
        for name in runs.ATTACKS
        if (record := _first(f"cbpf_whole-{name}", f"cbpf_filter-{name}"))
    ]
    header = ["Attack", "Seed purity", "TPR / FPR", "15 epochs", "Undefended", "After CBPF"]
    return table(header, rows) if rows else "No such run has finished."


def _wanet():
    rows = [
        [
            _flags(record, runs.RUNS["wanet-plain"]) or "None",
            _figure(record, "undefended", "asr"),
            *(_figure(record, "filter", "seed_purity"), _rates(record)),
        ]
        for name in runs.WANET
        if (record := _first(f"wanet-{name}"))
    ]
    return table(["Change", "Undefended ASR", "Seed purity", "TPR / FPR"], rows)


def _filters():
    rows = []
    for case in runs.SETS:
        found = [_first(f"filters-{case}-{name}") for name in _FILTERS]
        if measured := [record for record in found if record]:
            asr = _figure(measured[0], "undefended", "asr")
            rows.append([_NAMES[case], asr, *map(_rates, found)])
    return table(["Set", "ASR", *_FILTERS.values()], rows)


def _fixmatch():
    rows = []
    for seed in runs.FIXMATCH_SEEDS:
        for record in records.read(f"fixmatch-undefended_{seed}"):
            defended, clean = (
                _first(f"fixmatch-{kind}_{seed}", like=record) for kind in ("defended", "clean")
            )
            rows.append(
                [
                    *(_hardware(record), seed, _scores(record, "undefended"), _rates(defended)),
                    *(_scores(defended, "defended"), _scores(clean, "undefended")),
                    f"`{clean['verdict']}`" if clean else "-",
                ]
            )
    header = [
        "Hardware",
        "Seed",
        "Undefended",
        "TPR / FPR",
        "Defended",
        "Clean pool",
        "Its verdict",
    ]
    return table(header, sorted(rows))


def _variations():
    usual = runs.RUNS[f"fixmatch-undefended_{runs.FIXMATCH_SEEDS[0]}"]
    rows = [
        [
            *(_flags(record, usual), _hardware(record), _scores(record, "undefended")),
            *(f"{record['watched'][f'confident_{x}'][-1]:.1f}" for x in ("in_target", "elsewhere")),
        ]
        for name in runs.VARIATIONS
        for record in records.read(f"fixmatch-{name}")
    ]
    header = ["Change", "Hardware", "Undefended", "Confident in the target", "Confident elsewhere"]
    return table(header, rows)


def _figure_1():
    found = {epsilon: _first(f"fixmatch-figure_1_{epsilon}") for epsilon in runs.EPSILONS}
    rows = [
        [title, *(_figure(record, "reference", key, digits) for record in found.values())]
        for title, key, digits in (("Accuracy", "accuracy", 1), ("Entropy, in nats", "entropy", 2))
    ]
    return table(["Epsilon", *map(str, found)], rows)
