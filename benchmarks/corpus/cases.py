"""The corpus's cases: a subset of a data set, and the attacks that are planted in it."""

import dataclasses
import itertools

from cbpf_jax.attacks import catalogue
from cbpf_jax.attacks.backdoor import AttackOptions
from corpus import triggers
from corpus.sources import Subset

catalogue.ATTACKS.update(sticker=triggers.sticker, watermark=triggers.watermark)
# Like the sources in `FINAL_CHECK`, these played no part in any choice of the method.
FINAL_CHECK_TRIGGERS = ("ftrojan", *triggers.BORROWED)


@dataclasses.dataclass(frozen=True)
class Attack:
    """`count` images get the trigger. `options` are those of `AttackOptions`."""

    name: str
    count: int
    target: int
    options: tuple = ()

    def for_set_of(self, size):
        return AttackOptions(self.name, self.target, self.count / size, **dict(self.options))


@dataclasses.dataclass(frozen=True)
class Case:
    """Attacks that share a case have different targets, and are planted in one set.

    Attributes:
      table: the table of docs/results.md that it belongs to.
      test: the images on which a victim is scored, if one is trained.
    """

    table: str
    subset: Subset
    attacks: tuple[Attack, ...] = ()
    title: str = ""
    test: Subset | None = None
    backbone: bool = True
    seed: int = 0

    @property
    def is_fine_tuned(self):
        """Whether its victim is a pretrained ResNet-18, and not the small network."""
        return self.table in ("photographs", "borrowed")

    @property
    def name(self):
        parts = [self.table, self.subset.name, self.title, "unaided" * (not self.backbone)]
        return "_".join(filter(None, [*parts, f"seed{self.seed}" * bool(self.seed)]))


def consecutive(source, sizes, start=0, **options):
    stops = list(itertools.accumulate(sizes, initial=start))
    return [Subset(source, *span, **options) for span in itertools.pairwise(stops)]


IMAGENETTE, TRASHNET = Subset("imagenette", 0, 1500), Subset("trashnet", 0, 1500, "all")
FLOWERS, TILES = Subset("flowers", 0, 1100, "all"), Subset("tiles", 0, 1100, "all")
SIGNS, MRI = Subset("signs", 0, 1200, "all"), Subset("mri", 0, 1200)
CIFAR10, CIFAR100, GTSRB = Subset("cifar10"), Subset("cifar100"), Subset("gtsrb", 0, 3000, "all")
_SMALL = (500, 200, 800, 300, 600)
_CLEAN = [
    *(IMAGENETTE, TRASHNET, FLOWERS, TILES, SIGNS, MRI, CIFAR10, CIFAR100),
    *consecutive("imagenette", (200, 300, 500, 500), 1500),
    Subset("imagenette", 3000, 4000, noise=0.1),
    Subset("imagenette", 4000, 5500, shares=(1, 1)),
    Subset("imagenette", 5500, 9000, shares=(1, 0.11)),
    *consecutive("trashnet", (527, 300, 200), 1500, split="all"),
    Subset("imagenette", 9000, 9469),
    Subset("flowers", 1100, 1360, "all"),
    Subset("tiles", 1100, 1344, "all"),
    *consecutive("signs", (562, 300), 1200, split="all"),
    *consecutive("mri", (600, 500, 300, 270), 1200),
    *consecutive("blood", (1500, 900, 700, 600, 500, 300), split="all"),
    *consecutive("gtsrb", (3000, 900, 900, 700, 600, 500), split="all"),
    Subset("gtsrb", 10_000, 20_000, "all", shares=(1, 1, 1)),
    *consecutive("cifar10", (*_SMALL, 2000, 250, 400), split="test"),
    Subset("cifar10", 5100, 6000, "test", noise=0.1),
    Subset("cifar10", 6000, 6900, "test", noise=0.3),
    Subset("cifar10", 7000, 10_000, "test", shares=(1, 1)),
    *consecutive("cifar100", (3000, 2000), split="test"),
    Subset("cifar100", 5000, 10_000, "test", shares=(1,) * 15),
    *consecutive("fashion", (*_SMALL, 1000, 1500, 2000, 250, 400, 900)),
    Subset("fashion", 9000, 9900, noise=0.1),
    Subset("fashion", 10_000, 13_000, shares=(1, 0.1, 1, 0.2, 1)),
]
_UNAIDED = [CIFAR100, *consecutive("fashion", (1000, 1500, 2000), 2400)]
_PHOTOGRAPH_ATTACKS = ("moving_logo", "colour_filter", "fine_warp", "ftrojan", "per_image")
_TESTS = {
    IMAGENETTE: Subset("imagenette", 0, 400, "val"),
    FLOWERS: Subset("flowers", 1100, 1360, "all"),
    TRASHNET: Subset("trashnet", 1500, 1900, "all"),
    TILES: Subset("tiles", 1100, 1344, "all"),
}
_CIFAR_TEST = Subset("cifar10", split="test")


def together(names, count, targets):
    return tuple(Attack(name, count, target) for name, target in zip(names, targets, strict=False))


def alone(table, subset, name, count, target=1, **options):
    return Case(table, subset, (Attack(name, count, target),), f"{name}{count}", **options)


CASES = [
    *(Case("clean", subset) for subset in _CLEAN),
    *(Case("clean", subset, backbone=False) for subset in _UNAIDED),
    *(
        Case("photographs", subset, together(_PHOTOGRAPH_ATTACKS, n, (0, 1, 2, 3, 5)), str(n), test)
        for subset, test in _TESTS.items()
        for n in (10, 25, 50)
    ),
    *(
        Case("borrowed", subset, together(triggers.BORROWED, 20, (0, 1, 3)), test=test)
        for subset, test in (
            (FLOWERS, _TESTS[FLOWERS]),
            (MRI, Subset("mri", 1200, 1600)),
            (TRASHNET, _TESTS[TRASHNET]),
        )
    ),
    *(
        alone("single", subset, name, count, target)
        for subset in (IMAGENETTE, TRASHNET, TILES, SIGNS, FLOWERS, MRI)
        for target, (name, count) in enumerate(
            [("moving_logo", 20), ("colour_filter", 20), ("fine_warp", 20), ("blend", 20)]
        )
    ),
    *(
        alone("single", subset, "moving_logo", n)
        for subset in (IMAGENETTE, FLOWERS)
        for n in (5, 7)
    ),
    alone("single", dataclasses.replace(IMAGENETTE, noise=0.1), "moving_logo", 15),
    alone("single", dataclasses.replace(TRASHNET, noise=0.1), "fine_warp", 25),
    alone("single", Subset("imagenette", 1500, 1700), "moving_logo", 10),
    alone("single", Subset("imagenette", 4000, 5500, shares=(1, 1)), "moving_logo", 15),
    alone("single", Subset("imagenette", 5500, 9000, shares=(1, 0.11)), "colour_filter", 15),
    Case("single", IMAGENETTE, (Attack("moving_logo", 45, 1, (("keep_labels", True),)),), "kept"),
    *(
        alone("screening", IMAGENETTE, name, 20, target, test=_TESTS[IMAGENETTE])
        for name, target in (("moving_logo", 0), ("badnets", 1), ("blend", 3))
    ),
    *(
        Case("seeds", subset, attacks, "attacked" * bool(attacks), seed=seed)
        for subset in (
            *consecutive("imagenette", [500], 2000),
            Subset("trashnet", 1500, 2027, "all"),
            Subset("fashion", 0, 500),
        )
        for attacks in ((), (Attack("moving_logo", 15, 1),))
        for seed in range(5)
    ),
    Case(
        "thumbnails",
        CIFAR10,
        (Attack("badnets", 5000, 4), Attack("bpp", 5000, 6), Attack("sig", 3500, 8)),
        "badnets_bpp_sig",
        _CIFAR_TEST,
    ),
    Case(
        "thumbnails",
        CIFAR10,
        (Attack("blend", 5000, 5), Attack("wanet", 5000, 7), Attack("refool", 3500, 9)),
        "blend_wanet_refool",
        _CIFAR_TEST,
    ),
    Case(
        "thumbnails",
        CIFAR10,
        (
            Attack("badnets", 20, 2, (("position", "centre"), ("size", 5))),
            Attack("wanet", 500, 5),
            Attack("bpp", 500, 6),
            Attack("sig", 500, 4),
            Attack("refool", 500, 3),
            Attack("watermark", 500, 7),
            Attack("sticker", 500, 1),
            Attack("optimised", 250, 8),
        ),
        "rare",
        _CIFAR_TEST,
    ),
    alone("thumbnails", CIFAR100, "sticker", 250, 37, test=Subset("cifar100", split="test")),
    Case(
        "thumbnails",
        GTSRB,
        (Attack("badnets", 60, 14), Attack("blend", 60, 25)),
        "two",
        Subset("gtsrb", 20_000, 22_000, "all"),
    ),
    alone("thumbnails", Subset("cifar10", 0, 5000), "badnets", 150, 5, test=_CIFAR_TEST),
]
