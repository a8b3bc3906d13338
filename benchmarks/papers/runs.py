"""Every experiment that docs/results.md reports, as the arguments that `cbpf` takes."""

ATTACKS = ("bpp", "wanet", "badnets", "blend", "sig", "refool")
# These seeds played no part in choosing the settings.
FIXMATCH_SEEDS = (20, 21, 22)
RIVALS = ("scan", "spectre", "spectral", "clustering", "strip", "confusion")
SETS = {
    "badnets_rare": {"attack.name": "badnets", "attack.rate": 0.01},
    "blend_rare": {"attack.name": "blend", "attack.rate": 0.01},
    "clean": {"attack.name": "none"},
    **{name: {"attack.name": name} for name in ATTACKS},
}
WANET = {
    "plain": {},
    "covers": {"attack.with_covers": True},
    "stronger": {"attack.strength": 1.0},
    "later": {"gap.early.epochs": 5.0, "gap.num_models": 1},
}
EPSILONS = (0, 2, 8, 32)
VARIATIONS = {
    "uda": {"semi.loss": "uda"},
    "generalised": {"attack.epsilon": 0.0, "attack.weak_share": 0.6},
    "epsilon_8": {"attack.epsilon": 8.0},
    "epsilon_32": {"attack.epsilon": 32.0},
}
# These undo the cuts that `:quick` makes in a rival.
_AUTHORS = {
    "strip": {"strip.overlays": 100},
    "confusion": {"confusion.pretraining_steps": 0, "confusion.steps": 0},
}


def _command(config, settings):
    return [config, *(f"--config.{key}={value}" for key, value in settings.items())]


def _cbpf():
    alone = {"undefended": False, "last_stage": "filter"}
    brief = {"train.epochs": 15.0, "last_stage": "undefended"}
    for name in ATTACKS:
        yield f"cbpf_filter-{name}", _command("cifar_cbpf", {"attack.name": name} | alone)
        yield f"cbpf_attack-{name}", _command("cifar_cbpf", {"attack.name": name} | brief)
        yield f"cbpf_whole-{name}", _command("cifar_cbpf", {"attack.name": name})
    for name, change in WANET.items():
        settings = {"attack.name": "wanet", "last_stage": "filter"} | change
        yield f"wanet-{name}", _command("cifar_cbpf:quick", settings)


def _filters():
    defences = {"audit": {"seeder": "verified"}, "gap": {}}
    defences |= {name: {"defence": name} | _AUTHORS.get(name, {}) for name in RIVALS}
    for case, attack in SETS.items():
        for name, defence in defences.items():
            settings = attack | defence | {"last_stage": "filter"}
            yield f"filters-{case}-{name}", _command("cifar_cbpf:quick", settings)


def _fixmatch():
    def quick(name, settings):
        return f"fixmatch-{name}", _command("cifar_fixmatch:quick", settings)

    for seed in FIXMATCH_SEEDS:
        yield quick(f"undefended_{seed}", {"seed": seed, "last_stage": "undefended"})
        yield quick(f"defended_{seed}", {"seed": seed})
        yield quick(f"clean_{seed}", {"seed": seed, "attack.rate": 0.0, "last_stage": "filter"})
    first = {"seed": FIXMATCH_SEEDS[0], "last_stage": "undefended"}
    for name, change in VARIATIONS.items():
        yield quick(name, first | change)
    for epsilon in EPSILONS:
        change = {"attack.epsilon": float(epsilon), "last_stage": "poison", "reference": True}
        yield quick(f"figure_1_{epsilon}", first | change)
    yield "fixmatch_whole", _command("cifar_fixmatch", {})


RUNS = dict([*_cbpf(), *_filters(), *_fixmatch()])
