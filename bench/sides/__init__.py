"""The libraries being compared.

Each module has `trainer(network, ...)`, which returns `fit(epochs)`. That trains on shuffled
batches, continues where it last stopped, and returns the last epoch's mean training loss.
"""

from collections.abc import Iterable
from importlib.metadata import version
from importlib.util import find_spec
from typing import NamedTuple

from bench.module_cases import EXAMPLES, Case
from bench.networks import Network


class Side(NamedTuple):
    title: str
    trainer: str
    packages: tuple[str, ...] = ()
    environment: dict[str, str] | None = None


SIDES = {
    "fastnn": Side("fastnn", "bench.sides.with_fastnn:trainer"),
    "release": Side("fastnn 0.1", "bench.sides.with_fastnn:trainer"),
    "numpy": Side("NumPy backend", "bench.sides.with_fastnn:numpy_trainer"),
    "torch": Side("PyTorch eager", "bench.sides.with_torch:trainer", ("torch",)),
    "compiled": Side("PyTorch compiled", "bench.sides.with_torch:compiled_trainer", ("torch",)),
    "jax": Side("JAX", "bench.sides.with_jax:trainer", ("jax", "optax")),
    # XLA has two libraries for its products, and each wins on some networks.
    "jax-eigen": Side(
        "JAX",
        "bench.sides.with_jax:trainer",
        ("jax", "optax"),
        {"XLA_FLAGS": "--xla_cpu_experimental_ynn_fusion_type="},
    ),
    "sklearn": Side("scikit-learn", "bench.sides.with_sklearn:trainer", ("sklearn",)),
}
MODULE_SIDES = {
    "fastnn": "bench.sides.fastnn_modules",
    "torch": "bench.sides.torch_modules",
    "compiled": "bench.sides.torch_modules",
    "jax": "bench.sides.jax_modules",
    "jax-eigen": "bench.sides.jax_modules",
}
OURS = ("fastnn", "release")
PEERS = [side for side in SIDES if side not in (*OURS, "numpy")]


def installed(sides: Iterable[str]) -> list[str]:
    """Those of `sides` that can run here."""
    found = []
    for side in sides:
        if all(find_spec(package) for package in SIDES[side].packages):
            found.append(side)
        else:
            print(f"Skipping {SIDES[side].title}: it is not installed.")
    return found


def versions(sides: Iterable[str]) -> dict[str, str]:
    packages = ["numpy", *(package for side in sides for package in SIDES[side].packages)]
    names = [package.replace("sklearn", "scikit-learn") for package in packages]
    return {name: version(name) for name in names}


def trainer_of(side: str, network: Network | Case) -> str:
    module, function = SIDES[side].trainer.split(":")
    return f"{MODULE_SIDES[side] if isinstance(network, Case) else module}:{function}"


def can_train(side: str, network: Network | Case) -> bool:
    """scikit-learn has no batch norm, dropout or convolution."""
    if isinstance(network, Case):  # compiling them all would take most of the benchmark's time
        return side != "compiled" or network.name not in EXAMPLES
    return side != "sklearn" or not (network.batch_norm or network.dropout or network.filters)
