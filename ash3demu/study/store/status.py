"""How far a study has got, and why any of its runs have no result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ash3demu.config.config import Config
from ash3demu.config.rules import unerupted
from ash3demu.study.store.database import STATUSES, Database
from ash3demu.study.store.folder import Study, as_study
from ash3demu.study.store.reading import aloft, cut_short, read_scenarios, run_statuses

_EXAMPLE_RUNS = 5


@dataclass(frozen=True)
class Reason:
    """Why some unit runs have no result."""

    status: str
    reason: str  # in full, for the first of the runs
    unit_runs: int
    runs: list[int]  # the first few


@dataclass(frozen=True)
class Status:
    """How far a study has got. The first five counts are of scenarios."""

    runs: int
    done: int
    failed: int
    unfinished: int
    pending: int
    unit_runs: dict[str, int]
    reasons: list[Reason]
    notes: list[Reason]  # on finished runs of a user's own set-up, such as mass that was lost
    running: bool
    core_hours_used: float
    seconds_left: float | None  # with as many jobs as last time; None before any run
    walls_near: int  # scenarios for which the stated extent is too small
    ringing: int  # scenarios with a size whose time step is long enough to ring
    most_aloft: float  # the largest share of a scenario's ash still aloft or unerupted at its end
    own_setup: bool  # whose runs end where Ash3d ends them, and not only at `follow_h`
    simulators: list[dict[str, Any]]
    designs: list[dict[str, Any]]


def status(study: Study | str | Path) -> Status:
    """Count a study's scenarios and unit runs by status, with reasons and the time left."""
    study = as_study(study)
    with study.reading() as db:
        counts = np.bincount(run_statuses(db), minlength=len(STATUSES)).tolist()
        units = dict(db.execute("SELECT status, count(*) FROM units GROUP BY status"))
        return Status(
            runs=sum(counts),
            **dict(zip(STATUSES, counts, strict=True)),
            unit_runs={name: units.get(name, 0) for name in STATUSES},
            reasons=_reasons(db, "status != 'done'") + _cut_short(db),
            notes=_reasons(db, "status = 'done'"),
            running=study.running,
            core_hours_used=db.execute("SELECT total(seconds) FROM units").fetchone()[0] / 3600,
            seconds_left=_seconds_left(db),
            walls_near=_runs_with(db, "walls_near"),
            ringing=_runs_with(db, "rings"),
            most_aloft=_most_aloft(db, study.config),
            own_setup=bool(study.config.own_setup),
            simulators=_records(
                db,
                "SELECT simulator, build, ash3demu, numpy, count(*) AS unit_runs FROM units "
                "JOIN batches USING (batch) WHERE status = 'done' GROUP BY 1, 2, 3, 4",
            ),
            designs=_records(db, "SELECT * FROM designs"),
        )


def _most_aloft(db: Database, config: Config) -> float:
    shares = aloft(db, "aloft AND NOT cut_short")
    if not (shares and config.follow_h):
        return max(shares.values(), default=0.0)
    to_come = unerupted(read_scenarios(db, config.source), config)
    return max(float(share + to_come[run]) for run, share in shares.items())


def _runs_with(db: Database, flag: str) -> int:
    query = f"SELECT count(DISTINCT parts.run) FROM parts JOIN units USING (unit) WHERE {flag}"
    return int(db.execute(query).fetchone()[0])


def _records(db: Database, query: str) -> list[dict[str, Any]]:
    rows = db.execute(query)
    names = [column[0] for column in rows.description]
    return [dict(zip(names, row, strict=True)) for row in rows]


def _reasons(db: Database, where: str) -> list[Reason]:
    """Grouped by their words up to the first colon; the rest is particular to one run."""
    groups: dict[tuple[str, str], list[tuple[int, str]]] = {}
    query = f"SELECT status, reason, run FROM units WHERE reason NOT NULL AND {where} ORDER BY unit"
    for state, text, run in db.execute(query):
        for reason in text.split("\n") if state == "done" else [text]:
            groups.setdefault((state, reason.split(":")[0]), []).append((run, reason))
    return [
        Reason(state, units[0][1], len(units), sorted({run for run, _ in units})[:_EXAMPLE_RUNS])
        for (state, _), units in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]


def _cut_short(db: Database) -> list[Reason]:
    if not (shares := cut_short(db)):
        return []
    runs = sorted(shares)
    reason = (
        "the weather ended while ash was still aloft over or near the map: up to "
        f"{max(shares.values()):.2%} of it. Give weather that lasts longer, or set follow_h to "
        "take the deposit as it then is"
    )
    return [Reason("unfinished", reason, _units_with(db, "cut_short"), runs[:_EXAMPLE_RUNS])]


def _units_with(db: Database, flag: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM units WHERE {flag}").fetchone()[0])


def _seconds_left(db: Database) -> float | None:
    sizes = db.execute(
        "SELECT total(status = 'pending'), avg(seconds) FILTER (WHERE status = 'done') "
        "FROM units GROUP BY phi"
    ).fetchall()
    if not any(pending for pending, _ in sizes):
        return 0.0
    if not (timed := [seconds for _, seconds in sizes if seconds is not None]):
        return None
    jobs = db.execute("SELECT jobs FROM batches ORDER BY batch DESC LIMIT 1").fetchone()[0]
    return float(sum(pending * (seconds or np.mean(timed)) for pending, seconds in sizes) / jobs)
