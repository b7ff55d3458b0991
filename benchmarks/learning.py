"""The learning tables of docs/benchmarks.md.

python -m benchmarks.learning [filter] [refits] [logs] [guards] [e-steps]
"""

import numpy as np

from benchmarks.plants import random_plant
from benchmarks.timing import header, main, plant, row
from lpha_stream import HybridFilter, Model, Monitor, Refit, fit, simulate
from lpha_stream.model.guards import Guard
from tests import plants

PLANTS = ("rover", "rover-noisy", "rare-fault", "five-modes", "sticky-wheel")


def mode_error(model: Model, truth: Model, matched: bool = True, samples: int = 50_000) -> float:
    """In percent."""
    return 100 * plants.mode_error(model, truth, samples, matched)


def accuracy() -> None:
    header("Plant, 100,000 samples", "wrong mode, %", "log loss", "with 125 hypotheses")
    for name in PLANTS:
        drawn = simulate(plant(name), 100_000)
        default, long = (HybridFilter(drawn.model, n).run(drawn.Y, drawn.U) for n in (None, 125))
        losses = (
            f"{-np.log(each.probabilities[np.arange(100_000), drawn.modes]).mean():.5f}"
            for each in (default, long)
        )
        row(f"`{name}`", 100 * (default.mode_index != drawn.modes).mean(), *losses)


def _refitted(start: Model, drawn) -> tuple[Model, int]:
    monitor = Monitor(start, inline=True)
    events = monitor.feed(drawn.time, np.column_stack([drawn.U, drawn.Y]))
    return monitor.model, sum(isinstance(event, Refit) for event in events)


def refits() -> None:
    header("Refits", "result")
    rover, noisy = plant("rover"), plant("rover-noisy")
    for factor in (0.9, 1.1):
        start = rover.replace(B=factor * rover.B, transitions=np.full((2, 2, 2), 0.5))
        models = [_refitted(start, simulate(rover, 20_000, seed=seed))[0] for seed in range(10)]
        errors = [mode_error(model, rover, matched=False) for model in models]
        gaps = [np.abs(model.transitions - rover.transitions).max() for model in models]
        row(
            f"`rover`, B × {factor}, worst of 10 seeds",
            f"{max(errors):.2f}% wrong; transitions within {max(gaps):.3f}",
        )
    before, samples = mode_error(noisy, noisy), 230_000
    for title, options in (("nominal samples", {"modes": 0}), ("a parked robot", {"U": np.zeros(samples)})):
        model, count = _refitted(noisy, simulate(noisy, samples, **options))
        row(
            f"`rover-noisy`, {count} refits on {title}",
            f"{mode_error(model, noisy, matched=False):.2f}% wrong, from {before:.2f}%",
        )


def from_logs() -> None:
    header(
        "From logs alone",
        "modes",
        "right number",
        "error over the true model's, points: median",
        "worst",
        "within target",
    )
    for title, truths, samples, modes, margin in (
        ("`rover`", [plant("rover")] * 20, 2000, 2, 1.0),
        ("`rover-noisy`", [plant("rover-noisy")] * 20, 2000, 2, 2.5),
        ("random plants, 1 mode", [random_plant(seed, 1) for seed in range(10)], 5000, "auto", 1.5),
        ("`rover`", [plant("rover")] * 10, 20_000, "auto", 1.0),
        ("`rover-noisy`", [plant("rover-noisy")] * 10, 20_000, "auto", 2.5),
        ("random plants, 5 modes", [random_plant(seed) for seed in range(10)], 20_000, "auto", 1.5),
    ):
        right, excess = 0, []
        for seed, truth in enumerate(truths):
            drawn = simulate(truth, samples, seed=seed)
            model = fit(drawn.Y, drawn.U, modes=modes, seed=seed).model
            right += len(model.modes) == len(truth.modes)
            excess.append(mode_error(model, truth) - mode_error(truth, truth))
        within = f"{sum(each <= margin for each in excess)} of {len(truths)} within {margin}"
        row(
            f"{title}, {samples:,} samples",
            modes,
            f"{right} of {len(truths)}",
            f"{np.median(excess):.2f}",
            f"{max(excess):.2f}",
            within,
        )


def guards() -> None:
    header("Guard learning, 20,000 samples", "seeds right, of 10", "thresholds")
    rover = plant("rover")
    for threshold in (3, -4):
        truth = rover.replace(guards=(Guard("slow", (f"speed < {threshold}",)), Guard("fast")))
        for name, options in (
            ("encoder", {"inputs": ["voltage"], "outputs": ["encoder"]}),
            ("speed", {"init": rover}),
        ):
            logs = (simulate(truth, 20_000, seed=seed) for seed in range(10))
            found = [
                [
                    guard.when[-1].split()
                    for guard in fit(log.Y, log.U, learn_guards=True, **options).model.guards[:-1]
                ]
                for log in logs
            ]
            values = [float(each[0][2]) for each in found if len(each) == 1 and each[0][0] == name]
            row(
                f"`{name} < {threshold}`",
                sum(abs(value - threshold) <= 0.25 for value in values),
                f"{min(values)} to {max(values)}",
            )
    logs = (simulate(plant("rare-fault"), 20_000, seed=seed) for seed in range(10))
    row(
        "`rare-fault`, which has none",
        sum(len(fit(log.Y, log.U, modes=2, learn_guards=True).model.guards) == 1 for log in logs),
        "",
    )


def e_steps() -> None:
    searches = {
        "merging": {},
        "10 best": {"merge": False, "hypotheses": 10},
        "hard": {"merge": False, "hypotheses": 1},
    }
    header("Wrong mode after EM from B × 0.97, median of 5 seeds, %", "true model", *searches)
    for name in ("rover-noisy", "rare-fault"):
        truth = plant(name)
        logs, start = [simulate(truth, 9000, seed=seed) for seed in range(5)], truth.replace(B=0.97 * truth.B)
        errors = (
            [mode_error(fit(log.Y, log.U, init=start, iterations=30, **search).model, truth) for log in logs]
            for search in searches.values()
        )
        row(f"`{name}`", mode_error(truth, truth), *(float(np.median(each)) for each in errors))


TABLES = {"filter": accuracy, "refits": refits, "logs": from_logs, "guards": guards, "e-steps": e_steps}

if __name__ == "__main__":
    main("learning", TABLES)
