"""ResNet-18's film beside the adder's, and that of its hidden space beside scikit-learn and FuncAnimation.

python benchmarks/large_models.py [RESNET_RUN]

Without a run, examples/resnet.py trains one first.
"""

import sys
from tempfile import TemporaryDirectory

from measuring import HERE, NETVIZ, measure, report


def main(resnet=None):
    with TemporaryDirectory() as folder:
        adder, mp4, gif = (f"{folder}/{name}" for name in ("adder.npz", "a.mp4", "a.gif"))
        measure({"record": [*NETVIZ, "record", "--task", "adder", "-o", adder]}, 1)
        if resnet is None:
            from examples.resnet import train

            train(resnet := f"{folder}/resnet.npz")
        runs = {"adder": adder, "ResNet-18": resnet}
        films = {name: [*NETVIZ, "render", run, "-o", mp4, "-o", gif] for name, run in runs.items()}
        report("The default film; the file is the GIF", measure(films, 3, gif))
        own = {"netviz": [*NETVIZ, "render", resnet, "-o", mp4, "--main", "space", "--panels", "none"]}
        usual = {"TSNE and FuncAnimation": [sys.executable, HERE / "tsne_baseline.py", resnet, mp4]}
        report("The hidden space, MP4", measure(own, 3, mp4) | measure(usual, 1, mp4))


if __name__ == "__main__":
    main(*sys.argv[1:])
