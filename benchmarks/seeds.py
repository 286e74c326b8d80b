"""How many seeds solve each task with its default settings, and in how many steps.

python benchmarks/seeds.py                  every task, seeds 0 to 99
python benchmarks/seeds.py adder:6 xor --seeds 20
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from statistics import median

from netviz.tasks.options import BITS, MOST_BITS, TASKS, RecordOptions
from netviz.tasks.record import prepare

OTHER_ADDERS = [f"adder:{bits}" for bits in range(1, MOST_BITS + 1) if bits != BITS]


def attempt(name, seed):
    task, _, bits = name.partition(":")
    training = prepare(RecordOptions(task=task, bits=int(bits) if bits else None, seed=seed))
    steps = sum(1 for _ in training.steps())
    return training.solved(), steps


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=[*TASKS, *OTHER_ADDERS])
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    print("| Task | Seeds solved | Steps, seed 0 | Steps, median | Unsolved seeds |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for name in arguments.tasks:
            solved, steps = zip(*pool.map(attempt, [name] * len(seeds), seeds), strict=True)
            failed = " ".join(str(seed) for seed in seeds if not solved[seed])
            row = f"{name} | {sum(solved)} of {len(seeds)} | {steps[0]} | {median(steps):.0f} | {failed}"
            print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
