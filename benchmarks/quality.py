"""Builds each task's filter with three seeds, and prints the medians beside the reference recipe's.

    python benchmarks/quality.py DATA_FOLDER --out WORK_FOLDER [--tasks keywords photos ...]

Bundles and reference scores that are already in the work folder are read, not made again.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import reference
from edgesift_tools.build import build


@dataclass(frozen=True)
class Task:
    data: str
    targets: str
    max_size: str | None = None
    # A JSON file in which `targets` names a list of classes.
    domains: str | None = None

    def classes(self, data):
        return json.loads((data / self.domains).read_text())[self.targets] if self.domains else self.targets.split(",")


KEYWORDS = ("speech_commands/manifest.csv", "yes,no,stop")
PHOTOS = ("imagenette/manifest.csv", "church,garbage_truck,gas_pump")
TASKS = {
    "keywords": Task(*KEYWORDS),
    "keywords-20KB": Task(*KEYWORDS, "20KB"),
    "photos": Task(*PHOTOS),
    "photos-330KB": Task(*PHOTOS, "330KB"),
    "intents": Task("clinc150/clinc150.csv", "banking", domains="clinc150/domains.json"),
    "thyroid": Task("thyroid/thyroid.csv", "hypothyroid,hyperthyroid,binding_protein"),
}
HEADINGS = (
    "task",
    "file",
    "reference leak",
    "leak (lowest to highest)",
    "float leak",
    "recall",
    "false forwards",
    "cloud accuracy",
)


def report_for(name, seed, data, out):
    task, bundle = TASKS[name], out / f"{name}-{seed}"
    if not bundle.exists():
        build(data / task.data, bundle, targets=task.classes(data), max_size=task.max_size, seed=seed)
    return json.loads((bundle / "report.json").read_text())


def reference_leak(task, seed, data, out):
    path = out / f"reference-{Path(task.data).parent}-{seed}.json"
    if not path.exists():
        path.write_text(json.dumps(reference.leak(data / task.data, task.classes(data), seed)))
    return json.loads(path.read_text())


def row(name, seeds, data, out):
    reports = [report_for(name, seed, data, out) for seed in seeds]
    leaks = [each["leak"] for each in reports]
    return (
        name,
        f"{max(runtime['file_bytes'] for each in reports for runtime in each['runtimes']) / 1024:,.1f} KB",
        f"{median(reference_leak(TASKS[name], seed, data, out) for seed in seeds):.1%}",
        f"{median(leaks):.2%} ({min(leaks):.2%} to {max(leaks):.2%})",
        f"{median(each['scorers'][1]['leak'] for each in reports):.2%}",
        f"{median(each['recall'] for each in reports):.1%}",
        f"{median(each['false_forward_rate'] for each in reports):.1%}",
        f"{median(each['cloud']['accuracy'] for each in reports):.1%}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    rows = [row(name, options.seeds, options.data, options.out) for name in options.tasks]
    for cells in (HEADINGS, ["---"] * len(HEADINGS), *rows):
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
