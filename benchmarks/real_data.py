"""The protocols of docs/benchmarks.md, through the command line, with one set of defaults.

python -m benchmarks.real_data [borealtc] [alfa] [skab]
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import SHARED, header, main, row

DATA = SHARED / "data"
LPHA = str(Path(sys.executable).with_name("lpha"))
REFITS = ([], ["--no-refit"])
HUSKY = ["--inputs", "velL,velR", "--outputs", "curL,curR,wx_sd,wy_sd,wz_sd,ax_sd,ay_sd,az_sd"]
DRONE = [
    "--inputs",
    "roll_cmd,pitch_cmd,alt_error",
    "--outputs",
    "roll,pitch,vz,gyro_x,gyro_y,gyro_z,acc_x,acc_y,acc_z",
]
PUMP = "Accelerometer1RMS,Accelerometer2RMS,Current,Pressure,Temperature,Thermocouple,Voltage,Volume Flow RateRMS"


def lpha(*words: object) -> dict:
    done = subprocess.run([LPHA, *map(str, words), "--json"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def _folds(name: str):
    table = pl.read_csv(DATA / f"{name}-folds.csv")
    for fold in range(5):
        training, testing = (table.filter((pl.col("fold") == fold) == held_out) for held_out in (False, True))
        yield (
            [DATA / name / file for file in training["file"]],
            [DATA / name / file for file in testing["file"]],
            testing,
        )


def _joined(runs: list[Path], path: Path) -> Path:
    """The runs end to end, on one clock."""
    table = pl.concat([pl.read_csv(run, infer_schema=False) for run in runs])
    table.with_columns(time=np.arange(len(table)) / 6.5).write_csv(path)
    return path


def _right(*summaries: dict) -> str:
    return (
        f"{1 - np.average([s['error'] for s in summaries], weights=[s['labelled'] for s in summaries]):.1%}"
    )


def borealtc(folder: Path) -> None:
    model, estimates, labelled = folder / "model.json", folder / "estimates.csv", ["--labels", "label"]
    results, confident = {name: [] for name in ("on", "off", "joined", "joined off")}, []
    for fold, (training, testing, table) in enumerate(_folds("borealtc")):
        lpha("fit", *training, *HUSKY, *labelled, "-o", model)
        joined = _joined(list(np.random.default_rng(fold).permutation(testing)), folder / "joined.csv")
        for name, logs, options in (
            ("off", testing, REFITS[1]),
            ("joined", [joined], []),
            ("joined off", [joined], REFITS[1]),
            ("on", testing, []),
        ):
            results[name].append(lpha("replay", model, *logs, *labelled, *options, "-o", estimates))
        terrain = dict(zip(map(str, testing), table["terrain"], strict=True))
        found = pl.read_csv(estimates).select(
            p=pl.max_horizontal("^p_.*$"), right=pl.col("condition") == pl.col("log").replace(terrain)
        )
        confident.append(found.filter(pl.col("p").is_between(0.85, 0.95)))
        if fold == 0:
            row("Fold 0, rows right", _right(results["on"][0]), _right(results["off"][0]))
            lpha(
                "replay",
                model,
                _joined(testing * 10, folder / "ten.csv"),
                "--save-model",
                folder / "after.json",
            )
            kept = (
                _right(lpha("replay", each, *training, *labelled, "--no-refit"))
                for each in (folder / "after.json", model)
            )
            row("Training runs right, after fold 0 is streamed ten times", *kept)
    row("Rows right", _right(*results["on"]), _right(*results["off"]))
    row(
        "Held-out runs joined and shuffled",
        _right(*results["joined"]),
        _right(*results["joined off"]),
    )
    row(
        "Rows right among those given 0.85 to 0.95",
        f"{pl.concat(confident)['right'].mean():.1%}",
        "",
    )


def alfa(folder: Path) -> None:
    model = folder / "model.json"
    for title, options in (
        ("with fault examples", ["--faults", "engine,aileron,elevator,rudder"]),
        ("from healthy stretches only", ["--only-label", "normal"]),
    ):
        flights = [[], []]
        for training, testing, table in _folds("alfa"):
            lpha("fit", *training, *DRONE, "--dt", 0.4, "--labels", "label", *options, "-o", model)
            for found, refits in zip(flights, REFITS, strict=True):
                found += zip(
                    lpha("replay", model, *testing, *refits)["logs"],
                    table["onset"],
                    table["icra2019"],
                    strict=True,
                )
        row(
            f"{title.capitalize()}: flights right of 46, of the 22; median delay",
            *map(_flights_right, flights),
        )


def _flights_right(flights: list) -> str:
    right, delays = [], []
    for summary, onset, in_icra in flights:
        starts = [
            alarm["start"] for alarm in summary["alarms"] if alarm["kind"] in ("fault", "unknown", "drift")
        ]
        if (not starts) if onset is None else (starts and min(starts) >= onset):
            right.append(str(in_icra).lower() == "true")
            delays += [min(starts) - onset] if starts else []
    return f"{len(right)}, {sum(right)}; {np.median(delays):.1f} s"


def skab(folder: Path) -> None:
    model, rows = folder / "model.json", [Counter(), Counter()]
    for log in sorted((DATA / "skab").glob("*/*.csv")):
        lpha("fit", log, "--outputs", PUMP, "--rows", ":400", "-o", model)
        for counts, refits in zip(rows, REFITS, strict=True):
            counts.update(
                lpha("replay", model, log, "--rows", "400:", "--labels", "anomaly", "--normal", 0, *refits)[
                    "alarm_samples"
                ]
            )
    scores = []
    for n in rows:
        f1 = 2 * n["hit"] / (2 * n["hit"] + n["missed"] + n["false"])
        scores.append(f"{f1:.2f} at {n['false'] / (n['false'] + n['quiet']):.1%}")
    row("F1 at the share of false alarms", *scores)


def _table(protocol: Callable[[Path], None]) -> None:
    header("Protocol", "with refits", "`--no-refit`")
    with tempfile.TemporaryDirectory() as folder:
        protocol(Path(folder))


if __name__ == "__main__":
    main("real_data", {each.__name__: partial(_table, each) for each in (borealtc, alfa, skab)})
