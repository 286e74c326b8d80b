"""netviz beside the baselines: whole processes, 300 frames at 1280×720, taking turns.

python benchmarks/rendering.py [REPEATS]
"""

import sys
from tempfile import TemporaryDirectory

from measuring import HERE, NETVIZ, measure, report
from trainings import mlp

BASELINES = {
    "blit": "blitting piped to ffmpeg",
    "blit-plain": "blitting, default palettegen",
    "funcanimation": "FuncAnimation.save",
}


def compare(title, run, output, methods, repeats, max_units=()):
    flags = ["--max-units", *max_units] if max_units else []
    commands = {"netviz": [*NETVIZ, "render", run, "-o", output, *flags]} | {
        BASELINES[method]: [sys.executable, HERE / "baseline.py", method, run, output, *max_units]
        for method in methods
    }
    # FuncAnimation takes about a minute, so it runs once.
    slow = {name: commands.pop(name) for name in [BASELINES["funcanimation"]] if name in commands}
    report(title, measure(commands, repeats, output) | measure(slow, 1, output))


def main(repeats=3):
    with TemporaryDirectory() as folder:
        names = "adder.npz", "wide.npz", "a.mp4", "a.gif", "a.html"
        adder, wide, mp4, gif, html = (f"{folder}/{name}" for name in names)
        measure({"record": [*NETVIZ, "record", "--task", "adder", "-o", adder]}, 1)
        mlp(wide, (64, 32, 32, 10))
        compare("Adder, MP4", adder, mp4, ["blit", "funcanimation"], repeats)
        page = {"film": [*NETVIZ, "render", adder, "-o", mp4], "page": [*NETVIZ, "report", adder, "-o", html]}
        report("Adder, the page against its film", measure(page, 2 * repeats + 1))
        compare("Adder, GIF", adder, gif, list(BASELINES), repeats)
        compare("64-32-32-10, --max-units 64, MP4", wide, mp4, ["blit"], repeats, ["64"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
