"""How often `assess` is right about a partner, over many samples of a known population.

    python benchmarks/verdicts.py credit.csv.xz --samples 100 --out verdicts.csv

Each sample is assessed as a user's files are, with two partners: `repayment`, and `noise`, whose
six columns are random. The true gain is that of the sample's own fold models, on rows outside it.
A table that exists is continued, and without the data it is only summarized.

    credit 400, credit 3000   default, from the limit and four facts about the holder
    limit 1000                the logarithm of the limit, from those four facts

The file is UCI's Default of Credit Card Clients, as in scripts/public_tables.py.
"""

import argparse
import io
import sys
import tempfile
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

from fedsiege.analysis.assessment import assess
from fedsiege.data.tables import new_rows
from fedsiege.decisions import assessment, frames
from fedsiege.models.choice import Choice
from fedsiege.models.predictor import Predictor
from fedsiege.pipeline.local import plan_file
from fedsiege.plan.graph import ALL_ROWS
from fedsiege.store.store import Store
from fedsiege.worker.jobs import run_job

PROBLEMS = (("credit", 400), ("credit", 3000), ("limit", 1000))
FRESH_ROWS = 8000
FIRST_SEED = 1000
"""Lower seeds are for trying things out."""
HOLDER = ["SEX", "EDUCATION", "MARRIAGE", "AGE"]
SCORES = {
    "auc": lambda labels, outputs: roc_auc_score(labels, outputs[:, 1]),
    "accuracy": lambda labels, outputs: accuracy_score(labels, outputs.argmax(axis=1)),
    "r2": lambda labels, outputs: r2_score(labels, outputs[:, 0]),
}


def population(credit, problem, random):
    """Each party's columns. The lender's `y` is the label."""
    if problem == "credit":
        lender = credit[["LIMIT_BAL", *HOLDER]].assign(y=credit.iloc[:, -1])
    else:
        lender = credit[HOLDER].assign(y=np.log(credit.LIMIT_BAL))
    noise = pd.DataFrame(random.normal(size=(len(credit), 6)), credit.index).add_prefix("noise")
    return {"lender": lender, "repayment": credit.filter(regex=r"^PAY_\d$"), "noise": noise}


def true_gains(study, store, fresh):
    """Each partner's, as the mean over the folds' models."""
    gains = {name: [] for name in list(fresh)[1:]}
    for key in study.comparisons:
        runs = {role: store.record(own) for role, own in store.record(key).parents.items()}
        stand_ins = [run for role, run in runs.items() if role not in ("data", "without_")]
        model = Predictor(Choice(store, runs["without_"], "", "", stand_ins, False), ())
        given = {
            name: new_rows.NewRows(
                name, np.ones(len(own), bool), new_rows.of_frame(name, own, model.columns[name])
            )
            for name, own in fresh.items()
        }
        scores = {}
        for absent in (None, *gains):
            answers = model.answer({name: own for name, own in given.items() if name != absent})
            scores[absent] = SCORES[study.score](fresh["lender"].y, answers.outputs)
        for name, own in gains.items():
            own.append(scores[None] - scores[name])
    return {name: np.mean(own) for name, own in gains.items()}


def trial(parties, rows, random):
    """A line for each partner, from one sample of `rows` rows."""
    order = random.permutation(len(parties["lender"]))
    sample = {name: own.iloc[order[:rows]].rename_axis("id") for name, own in parties.items()}
    fresh = {name: own.iloc[order[rows : rows + FRESH_ROWS]] for name, own in parties.items()}
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
        out = Path(folder)
        files, store = frames.write(sample, out), Store(out / "store")
        question = assessment.Question(files, {"id": "id", "label": "y"}, value_only=True)
        plan = plan_file(assessment.write_study(question, out), jobs=1)
        (study,) = plan.outline.studies.values()
        for_use = {row.key for row in study.models if row.columns["trained_on"] == ALL_ROWS}
        for_use |= {plan.nodes[key].parents["start"] for key in for_use}
        for job in plan.jobs:
            tested = [node for node in job.nodes if node.key not in for_use]
            run_job(job.model_copy(update={"nodes": tested}), store)
        truth = true_gains(study, store, fresh)
        return [
            {
                "partner": own.name,
                "verdict": own.value.verdict,
                "gain": own.value.gain.mean,
                "low": own.value.gain.low,
                "high": own.value.gain.high,
                "true_gain": truth[own.name],
            }
            for own in assess(study, store, None).partners
        ]


def summary(lines):
    shares = lines.assign(
        covers=lines.true_gain.between(lines.low, lines.high),
        margin=(lines.high - lines.low) / 2,
        **{name: lines.verdict == name for name in ("helps", "undecided", "no_gain", "hurts")},
    ).groupby(["problem", "rows", "partner"])
    columns = ["true_gain", "margin", "covers", "helps", "undecided", "no_gain", "hurts"]
    return (100 * shares[columns].mean()).round(1).assign(samples=shares.size())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("credit", type=Path, nargs="?")
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--out", type=Path, default=Path("verdicts.csv"))
    options = parser.parse_args()
    lines = pd.read_csv(options.out).to_dict("records") if options.out.exists() else []
    credit = pd.read_csv(options.credit, index_col=0) if options.credit else None
    done = {(line["problem"], line["rows"], line["seed"]) for line in lines}
    for seed in range(options.first_seed, options.first_seed + options.samples):
        for problem, rows in PROBLEMS if options.credit else ():
            if (problem, rows, seed) not in done:
                random = np.random.default_rng([seed, rows])
                found = trial(population(credit, problem, random), rows, random)
                lines += [{"problem": problem, "rows": rows, "seed": seed} | own for own in found]
                pd.DataFrame(lines).round(5).to_csv(options.out, index=False)
                print(f"{problem} {rows}, seed {seed}", file=sys.stderr, flush=True)
    print(summary(pd.DataFrame(lines)).to_string())


if __name__ == "__main__":
    main()
