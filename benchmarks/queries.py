"""Every query on small and large networks, in units of one `marginals` call on the same evidence.

Half the leaves are observed, anew for each query. Under `do=` nothing is: eight interventions take
turns, and each of the others is made once.
"""

from __future__ import annotations

from itertools import cycle
from statistics import median
from typing import Any

import jtree
from benchmarks import common, evidence


def measure(model: jtree.BayesNet) -> dict[str, float]:
    compiled = jtree.compile(model)
    cases = evidence.findings(compiled, "leaves", 300)
    roots = [name for name in model.variables if not model.parents(name)]
    target, few = roots[0], roots[:2]
    causes = [name for name in model.variables if model.children(name)]
    tables = {(middle := causes[len(causes) // 2]): model.cpt(middle).values}
    settings = [{name: state} for name in causes for state in model.variables[name]]
    turns, fresh = cycle(settings[:8]), iter(settings[8:])
    calls: dict[str, Any] = {
        "marginals": lambda e: compiled.marginals(evidence=e),
        "log_probability": compiled.log_probability,
        "joint": lambda e: compiled.joint(few, e),
        "factor_marginals": compiled.factor_marginals,
        "calibrate": compiled.calibrate,
        "calibrate, read one belief": lambda e: compiled.calibrate(e).beliefs[0],
        "calibrate, read every belief": lambda e: list(compiled.calibrate(e).beliefs),
        "calibrate, read every message": lambda e: dict(compiled.calibrate(e).messages),
        "with_tables, marginals": lambda e: compiled.with_tables(tables).marginals(evidence=e),
        "marginals, do= in turn": lambda e: compiled.marginals(do=next(turns)),
        "marginals, do= never seen": lambda e: compiled.marginals(do=next(fresh)),
        "max_marginals": lambda e: compiled.max_marginals(evidence=e),
        "mpe": compiled.mpe,
        "top_k(10)": lambda e: compiled.top_k(10, e),
        "marginal_map": lambda e: compiled.marginal_map(few, e),
        "sample(1000)": lambda e: compiled.sample(1000, 0, e),
        "entropy": compiled.entropy,
        "rank_tests": lambda e: compiled.rank_tests(target, evidence=e),
        "sensitivity": lambda e: compiled.sensitivity(target, model.variables[target][0], e),
    }
    times, unseen = {}, cases[: len(settings) - 9]
    for name, call in calls.items():
        call(cases[0])
        times[name] = median(
            common.each_seconds(call, unseen if "never" in name else cases, budget=0.3)
        )
    return times


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("networks", nargs="*", default=["alarm", "hailfinder", "munin2"])
    arguments = options.parse_args()
    times = {
        name: measure(jtree.load(p)) for name, p in common.networks(arguments.networks).items()
    }
    rows = [{"query": query} for query in next(iter(times.values()))]
    for row in rows:
        for name, each in times.items():
            row[f"{name}_seconds"] = each[row["query"]]
            row[f"{name} units"] = each[row["query"]] / each["marginals"]
    common.report(rows, arguments.json)


if __name__ == "__main__":
    main()
