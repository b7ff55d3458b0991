"""The speed tables of docs/benchmarks.md: python -m benchmarks.speed [TABLE...] [--write]"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.plants import random_autoregression, random_plant
from benchmarks.timing import ROOT, header, main, plant, race, row
from lpha_stream import HybridFilter, Model, Monitor, RefitJob, fit, simulate, smooth
from lpha_stream.model.guards import Guard

LPHA = str(Path(sys.executable).with_name("lpha"))
# fmt: off
SHAPES = [
    (1, 1, 1), (1, 6, 3), (1, 20, 10), (2, 4, 2), (3, 8, 4), (3, 12, 6),
    (8, 8, 4), (20, 4, 2), (50, 1, 1), (50, 6, 3), (4, 20, 10), (2, 40, 20),
]
# fmt: on


def _jax_imm(model: Model):
    from benchmarks import jax_imm

    return jax_imm.build(json.loads(model.to_json()))


def _filterpy_imm(model: Model, Y, U) -> None:
    from filterpy.kalman import IMMEstimator, KalmanFilter

    filters = []
    for k in range(len(model.modes)):
        each = KalmanFilter(len(model.states), len(model.outputs), len(model.inputs))
        each.F, each.B, each.H, each.Q, each.R = model.A[k], model.B[k], model.C[k], model.Q[k], model.R[k]
        each.x = np.zeros(len(model.states))
        filters.append(each)
    imm = IMMEstimator(filters, model.initial.copy(), model.transitions[0])
    for y, u in zip(Y, U, strict=True):
        imm.predict(u)
        imm.update(y)


def _one_by_one(tracker: HybridFilter, Y, U) -> None:
    np.array([tracker.update(y, u).probabilities for y, u in zip(Y, U, strict=True)])


def filters() -> None:
    header("Filter, µs per sample", "lpha-stream", "JAX IMM", "ratio", "filterpy IMM")
    for name in ("rover", "five-modes"):
        model = plant(name)
        drawn, tracker, (run, stream) = simulate(model, 20_000), HybridFilter(model), _jax_imm(model)
        Y, U = drawn.Y, drawn.U
        ours, theirs = race(partial(tracker.run, Y, U), partial(run, Y, U), rounds=9)
        row(f"`{name}`, whole arrays", ours * 50, theirs * 50, f"{theirs / ours:.1f}×", "")
        Y, U = Y[:2000], U[:2000]
        ours, theirs, plain = race(
            partial(_one_by_one, tracker, Y, U), partial(stream, Y, U), partial(_filterpy_imm, model, Y, U)
        )
        row(f"`{name}`, one call per sample", ours * 500, theirs * 500, f"{theirs / ours:.1f}×", plain * 500)


def _first_call(call, clock=time.process_time) -> float:
    started = clock()
    call()
    return clock() - started


def _cold(*words: object) -> str:
    """What a command prints on a machine with nothing compiled."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        return subprocess.check_output(
            list(map(str, words)), env=environment, cwd=ROOT, text=True, stderr=subprocess.DEVNULL
        )


def shapes() -> None:
    print(_cold(sys.executable, "-c", "from benchmarks.speed import _shapes; _shapes()"), end="")


def _shapes() -> None:
    general = _first_call(partial(HybridFilter, plant("rover")))
    header(
        "Modes × states × outputs",
        "µs per sample",
        "JAX IMM",
        "ratio",
        "per call",
        "ratio",
        "compiling, s",
        "JAX's",
    )
    for modes, states, outputs in SHAPES:
        model = random_plant(0, modes, states, outputs)
        drawn, tracker, (run, stream) = simulate(model, 5000), HybridFilter(model), _jax_imm(model)
        calls = partial(tracker.run, drawn.Y, drawn.U), partial(run, drawn.Y, drawn.U)
        first, (ours, theirs) = list(map(_first_call, calls)), race(*calls, rounds=3)
        Y, U = drawn.Y[:500], drawn.U[:500]
        single, peer = race(partial(_one_by_one, tracker, Y, U), partial(stream, Y, U), rounds=2)
        speeds = ours * 200, theirs * 200, f"{theirs / ours:.1f}×", single * 2000, f"{peer / single:.1f}×"
        row(f"{modes} × {states} × {outputs}", *speeds, first[0] - ours, first[1] - theirs)
    print(
        f"\nBefore the first shape, the general filter takes {general:.1f} s to compile, once on each machine."
    )


def features() -> None:
    """The JAX IMM has none of these features, and runs the plain model."""
    header("6 × 5 × 3, µs per sample", "filter", "JAX IMM", "smoother", "Monitor", "with refits")
    plain = random_plant(1, 6, 5, 3)
    guards = Guard("low", ("x0 < 0", "y1 + u0 > -2")), Guard("otherwise")
    for title, model, missing in (
        ("Plain", plain, 0.0),
        ("A guard on a state", plain.replace(guards=guards, transitions=plain.transitions[[0, 0]]), 0.0),
        ("A fifth of the readings missing", plain, 0.2),
        ("Heavy tails and a discount", plain.replace(tails=4.0, discount=0.5), 0.0),
    ):
        drawn = simulate(model, 100_000)
        Y = np.where(np.random.default_rng(0).random(drawn.Y.shape) < missing, np.nan, drawn.Y)

        def watch(refit: bool, model=model, drawn=drawn, Y=Y) -> None:
            Monitor(model, inline=True, refit=refit).feed(drawn.time, np.hstack([drawn.U, Y]))

        calls = partial(HybridFilter(model).run, Y, drawn.U), partial(_jax_imm(plain)[0], drawn.Y, drawn.U)
        calls += partial(smooth, model, Y, drawn.U), partial(watch, False), partial(watch, True)
        row(title, *(10 * seconds for seconds in race(*calls, rounds=1)))


def lengths() -> None:
    header("2 × 3 × 2, samples", "filter, µs per sample", "JAX IMM", "ratio", "`fit`, s")
    model = random_plant(2, 2, 3, 2)
    tracker, (run, _) = HybridFilter(model), _jax_imm(model)
    for samples in (100, 10_000, 1_000_000, 10_000_000):
        drawn = simulate(model, samples)
        ours, theirs = race(*(partial(each, drawn.Y, drawn.U) for each in (tracker.run, run)), rounds=2)
        fitting = _first_call(partial(fit, drawn.Y, drawn.U), time.perf_counter) if samples < 10**7 else ""
        row(f"{samples:,}", ours * 1e6 / samples, theirs * 1e6 / samples, f"{theirs / ours:.1f}×", fitting)


def _dynamax_step(kind: str, Y, U):
    """One compiled EM iteration: what `fit_em` repeats."""
    import jax
    from dynamax.hidden_markov_model import LinearAutoregressiveHMM
    from dynamax.linear_gaussian_ssm import LinearGaussianSSM

    jax.config.update("jax_enable_x64", True)
    if kind == "state-space":
        peer = LinearGaussianSSM(6, Y.shape[1], U.shape[1])
        parameters, properties = peer.initialize(
            jax.random.PRNGKey(0), dynamics_weights=0.5 * jax.numpy.eye(6)
        )
    else:
        peer = LinearAutoregressiveHMM(5, Y.shape[1], num_lags=2)
        parameters, properties = peer.initialize(jax.random.PRNGKey(0))
        U = peer.compute_inputs(jax.numpy.asarray(Y))
    state, batch = (
        peer.initialize_m_step_state(parameters, properties),
        (jax.numpy.asarray(Y)[None], jax.numpy.asarray(U)[None]),
    )

    @jax.jit
    def step(parameters, Y, U):
        statistics, likelihoods = jax.vmap(partial(peer.e_step, parameters))(Y, U)
        return peer.m_step(parameters, properties, statistics, state)[0], likelihoods.sum()

    return lambda: jax.block_until_ready(step(parameters, *batch))


def em() -> None:
    """Ours is the time between two reports of progress from `fit`, from a start that is far from done."""
    header("One EM iteration, 10,000 samples, ms", "lpha-stream", "dynamax", "ratio")
    five = plant("five-modes")
    work = {
        "One mode, 6 states, 3 outputs": five.only(np.array([0])),
        "`five-modes`, against dynamax with one mode": five,
        "Switching VAR(2), 5 modes, 6 channels": random_autoregression(0),
    }
    for title, model in work.items():
        drawn, stamps = simulate(model, 10_000), []

        def note(stage: str, share: float, stamps=stamps) -> None:
            stamps += [time.process_time()] * stage.startswith("Refining")

        peer, ours, theirs = _dynamax_step(model.kind, drawn.Y, drawn.U), [], []
        for _ in range(5):
            stamps.clear()
            fit(drawn.Y, drawn.U, init=model.replace(Q=3 * model.Q), iterations=10, progress=note)
            ours.append((stamps[-1] - stamps[0]) / (len(stamps) - 1))
            theirs += race(peer, rounds=2)
        row(title, min(ours) * 1e3, min(theirs) * 1e3, f"{min(theirs) / min(ours):.1f}×")
        if model is five:
            budget = 500 * min(theirs)
    drawn = simulate(five, 20_000)
    (whole,) = race(partial(fit, drawn.Y, drawn.U), rounds=1, clock=time.perf_counter)
    print(
        f"\nThe whole default fit of `five-modes` takes {whole:.1f} s; 500 dynamax iterations take {budget:.1f} s."
    )


def _command(*words: object) -> None:
    subprocess.run(list(map(str, words)), capture_output=True, check=True)


def _peak_megabytes(*words: object) -> int:
    """A small process starts the command, since a child's peak counts its parent's memory."""
    script = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], capture_output=True);"
    script += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss // 1024)"
    return int(subprocess.check_output([sys.executable, "-c", script, *map(str, words)]))


def commands() -> None:
    header("Command, seconds", "lpha-stream", "yardstick", "ratio", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        log, estimates, model = (
            Path(folder, "log.csv"),
            Path(folder, "out.csv"),
            ROOT / "replay_data/rover.json",
        )
        copy = (
            "import polars as pl, sys, time; table = pl.read_csv(sys.argv[2]); started = time.perf_counter();"
            "pl.read_csv(sys.argv[1]); table.write_csv(sys.argv[2]); print(time.perf_counter() - started)"
        )
        for samples, options, title in (
            (1000, ["--no-refit"], "1,000 rows, `--no-refit`"),
            (1000, [], "1,000 rows"),
            (1_000_000, [], "a million rows"),
            (10_000_000, ["--no-refit"], "ten million rows, `--no-refit`"),
        ):
            _command(LPHA, "simulate", model, "-n", samples, "-o", log)
            replay = partial(_command, LPHA, "replay", model, log, "-o", estimates, *options)
            numba = partial(_command, sys.executable, "-c", "import numba")
            ours, theirs = race(replay, numba, rounds=5 if samples < 10**6 else 1, clock=time.perf_counter)
            if samples >= 10**6:
                theirs = float(subprocess.check_output([sys.executable, "-c", copy, log, estimates]))
            against = "`import numba`" if samples < 1e6 else "Polars' read and write"
            row(
                f"`replay` of {title}, against {against}",
                ours,
                theirs,
                f"{ours / theirs:.1f}×",
                _peak_megabytes(*replay.args),
            )


def latency() -> None:
    header("`Monitor.feed`, one sample, µs", "median", "99th percentile", "worst")
    for name in ("rover", "five-modes"):
        model = plant(name)
        drawn = simulate(model, 30_000)
        readings = [
            dict(zip(model.inputs + model.outputs, each, strict=True))
            for each in np.hstack([drawn.U, drawn.Y]).tolist()
        ]
        monitor, times, refit, done = Monitor(model), {False: [], True: []}, threading.Thread(), []
        for now, sample in zip(drawn.time.tolist(), readings, strict=True):
            busy, started = refit.is_alive(), time.perf_counter()
            events = monitor.feed(now, sample)
            times[busy].append(time.perf_counter() - started)
            for job in (event for event in events if isinstance(event, RefitJob) and not busy):
                (refit := threading.Thread(target=lambda job=job, done=done: done.append(job.run()))).start()
            while done:
                monitor.accept(done.pop())
            time.sleep(1e-4)
        for busy, taken in times.items():
            row(
                f"`{name}`" + ", during a refit" * busy,
                *(round(1e6 * t) for t in np.quantile(taken, [0.5, 0.99, 1])),
            )


def starts() -> None:
    header("From a new process, seconds", "first run", "cached")
    with tempfile.TemporaryDirectory() as folder:
        model, log = ROOT / "replay_data/five-modes.json", Path(folder, "log.csv")
        _command(LPHA, "simulate", model, "-n", 20_000, "-o", log)
        loading = f"from lpha_stream import HybridFilter, Model, Monitor; model = Model.load({str(model)!r});"
        channels = "--inputs", "u0,u1", "--outputs", "y0,y1,y2"
        for title, words in {
            "`lpha --help`": (LPHA, "--help"),
            "The first estimate of a `HybridFilter`": (
                sys.executable,
                "-c",
                f"{loading} HybridFilter(model).update([0] * 3, [0] * 2)",
            ),
            "The first estimate of a `Monitor`": (
                sys.executable,
                "-c",
                f"{loading} Monitor(model).feed(0, [0] * 5)",
            ),
            "`lpha fit` of 20,000 rows of `five-modes`": (
                LPHA,
                "fit",
                log,
                *channels,
                "-o",
                Path(folder, "fitted.json"),
            ),
        }.items():
            (cached,) = race(partial(_command, *words), rounds=1, clock=time.perf_counter)
            row(title, _first_call(partial(_cold, *words), time.perf_counter), cached)


TABLES = {"filter": filters} | {
    each.__name__: each for each in (shapes, features, lengths, em, commands, starts, latency)
}

if __name__ == "__main__":
    main("speed", TABLES)
