"""Tables 2 and 3 and Figures 2 to 7 of Yang et al. (2020). Run it again to resume.

Usage: paper.py FOLDER [SCENARIOS]
"""

import sys
from pathlib import Path

import pandas as pd
from common import DATA, as_in_the_paper, built_in_study, cli, markdown

from ash3demu.emulators.scores import score
from ash3demu.report import figures

HEIGHTS_KM = (10.5, 20.5, 30.5)
COMBINATIONS = {
    "1: raw inputs": None,
    "2: total": "total",
    "3: total, weighted": "total,weighted",
    "4: total, root-sum-square": "total,root-sum-square",
    "5: all three": "total,weighted,root-sum-square",
}
# The paper's RMSPE / RMSPE_base for each combination.
TABLE_2 = {
    10.5: (0.241, 0.549, 0.024, 0.072, 0.024),
    20.5: (0.394, 0.167, 0.102, 0.133, 0.057),
    30.5: (0.405, 0.183, 0.130, 0.111, 0.040),
}
# The paper's runs, maximum, EFC, RMSPE, mean sd and ratio.
TABLE_3 = {
    "-5 phi": (161, 21298, 85.7, 631.0, 330.7, 0.150),
    "-4 phi": (384, 17903, 93.2, 338.7, 291.5, 0.096),
    "-3 phi": (743, 15708, 94.4, 186.4, 184.8, 0.066),
    "-2 phi": (1024, 11981, 94.0, 138.8, 117.8, 0.065),
    "-1 phi": (1145, 10374, 92.8, 88.3, 79.1, 0.060),
    "0 phi": (1292, 6307, 93.6, 136.5, 82.0, 0.137),
    "1 phi": (1279, 3947, 94.5, 106.5, 79.4, 0.205),
    "2 phi": (1181, 1807, 93.1, 56.8, 45.2, 0.256),
    "3 phi": (862, 484, 88.3, 31.8, 18.5, 0.610),
    "2 phi, calm": (47, 46, 91.5, 2.0, 1.5, 0.204),
    "3 phi, calm": (239, 107, 93.3, 1.9, 1.4, 0.166),
}
SCORES = {
    "Runs": ("runs", ",d"),
    "Maximum": ("max", ",.0f"),
    "EFC %": ("efc", ".1f"),
    "RMSPE": ("rmspe", ".1f"),
    "Mean sd": ("mean_sd", ".1f"),
    "Ratio": ("ratio", ".3f"),
}


def held_out(study, name, *options):
    page = study / f"{name}.html"
    if not page.with_suffix(".csv").exists():  # it is written last
        cli("validate", study, "-o", page, *options)
    return pd.read_csv(page.with_suffix(".csv"))


def setting_one(out):
    reference = pd.read_csv(DATA / "setting-one.csv")
    peer = pd.read_csv(DATA / "robustgasp/table-two.csv").set_index(["height_km", "combination"])
    runs, rows = {}, []
    for height in HEIGHTS_KM:
        study, table = out / f"height-{height}", out / f"height-{height}.csv"
        if not study.exists():
            reference[reference["height_km"] == height].to_csv(table, index=False)
            cli("import", DATA / "setting-one.yaml", table, "-o", study)
        for i, (name, features) in enumerate(COMBINATIONS.items()):
            method = ["advected", "--features", features] if features else ["raw"]
            options = "--folds-from", table, "--method", *method
            runs[height, name] = held_out(study, f"combination-{i + 1}", *options)
            ours = score(runs[height, name])
            rows.append(
                {"Height": f"{height} km", "Inputs": name}
                | {h: format(ours[key], form) for h, (key, form) in list(SCORES.items())[2:]}
                | {"RobustGaSP's ratio": f"{peer['ratio'][height, i + 1]:.3f}"}
                | {"Paper's ratio": f"{TABLE_2[height][i]:.3f}"}
            )
    (out / "table-2.md").write_text(markdown(pd.DataFrame(rows)))
    heights = {f"{height} km": runs[height, "5: all three"] for height in HEIGHTS_KM}
    save(figures.against_distance(heights, 30), out, 3)
    save(figures.held_out_runs({name: runs[30.5, name] for name in COMBINATIONS}), out, 4)


def setting_two(out, scenarios):
    folder, aloft = out / f"setting-two-{scenarios}", int(scenarios) // 200  # after 1000 hours
    two = built_in_study(as_in_the_paper("setting-two"), folder, int(scenarios), unfinished=aloft)
    runs = held_out(two, "advected", "--method", "advected")
    sizes = {f"{phi} phi": some for phi, some in runs.groupby("dominant_phi") if -5 <= phi <= 3}
    calm = {name: some for name, some in runs.groupby("subset") if name.endswith("calm")}
    rows = []
    for name, paper in TABLE_3.items():
        if (some := (sizes | calm).get(name)) is not None and len(some) > 1:
            ours, row = score(some), {"Subset": name}
            for (heading, (key, form)), theirs in zip(SCORES.items(), paper, strict=True):
                row[heading] = f"{ours[key]:{form}} ({theirs:{form}})"
            rows.append(row)
    pooled = score(runs)
    (out / "table-3.md").write_text(
        markdown(pd.DataFrame(rows))
        + f"\nThe paper's values are in brackets. Over all {len(runs):,} scenarios the RMSPE is "
        f"{pooled['rmspe']:.0f} and the EFC {pooled['efc']:.1f}%.\n"
    )
    folder = built_in_study(as_in_the_paper("setting-one"), out / "setting-one", 500)
    one = pd.read_csv(folder / "results.csv")
    one["simulated"] = one["thickness_mm"] / one["volume_km3"]
    save(figures.thickness_against_volume({"Setting One": one, "Setting Two": runs}), out, 2)
    save(figures.held_out_runs(sizes), out, 5)
    save(figures.scores_by_subset([{"subset": n, **score(r)} for n, r in sizes.items()]), out, 6)
    save(figures.distance_histograms(sizes), out, 7)


def save(figure, out, number):
    figure.savefig(out / f"figure-{number}.png", dpi=90)


def main(folder, scenarios=3000):
    out = Path(folder)
    out.mkdir(parents=True, exist_ok=True)
    setting_one(out)
    setting_two(out, scenarios)
    print(*((out / f"table-{n}.md").read_text() for n in (2, 3)), sep="\n")
    print(f"The tables and figures are in {out}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
