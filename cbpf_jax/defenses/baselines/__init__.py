"""Published defences by name. Each is a frozen dataclass of settings that is called on `Given`."""

from cbpf_jax.defenses.baselines.abl import ABL
from cbpf_jax.defenses.baselines.clustering import ActivationClustering
from cbpf_jax.defenses.baselines.confusion import ConfusionTraining
from cbpf_jax.defenses.baselines.given import Filter, Repair
from cbpf_jax.defenses.baselines.nad import NAD
from cbpf_jax.defenses.baselines.scan import SCAn
from cbpf_jax.defenses.baselines.spectral import SPECTRE, SpectralSignatures
from cbpf_jax.defenses.baselines.strip import STRIP

FILTERS: dict[str, type[Filter]] = {
    "strip": STRIP,
    "scan": SCAn,
    "spectral": SpectralSignatures,
    "clustering": ActivationClustering,
    "spectre": SPECTRE,
    "confusion": ConfusionTraining,
}
REPAIRS: dict[str, type[Repair]] = {"abl": ABL, "nad": NAD}
