"""What looking inside a model costs, and how fast its films are made.

python benchmarks/inside.py cost resnet|gpt [STEPS]
python benchmarks/inside.py films

`cost` trains the model three ways, in turns step by step, so that a drift in speed slows all alike.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from measuring import HERE, NETVIZ, in_turns, measure, report
from torch.nn.functional import cross_entropy

import netviz
from netviz.recording.capture import start

sys.path.insert(0, str(HERE.parent))


def resnet():
    from examples.resnet import ResNet18

    x, y = torch.randn(4096, 1, 28, 28), torch.randint(10, (4096,))
    model = ResNet18()
    return (
        model,
        {"probe": (x, y), "loss_fn": cross_entropy},
        lambda rows: cross_entropy(model(x[rows]), y[rows]),
    )


def gpt():
    from transformers import GPT2Config, GPT2LMHeadModel

    x = torch.randint(60, (4096, 64))
    sizes = {"vocab_size": 60, "n_positions": 64, "n_embd": 96, "n_layer": 6, "n_head": 4}
    model = GPT2LMHeadModel(GPT2Config(**sizes, attn_pdrop=0, resid_pdrop=0, bos_token_id=0, eos_token_id=0))
    probe = {"input_ids": x[:128], "labels": x[:128]}
    return model, {"probe": probe}, lambda rows: model(x[rows], labels=x[rows]).loss


def training(make, batch, steps, path, looks_inside):
    model, keywords, loss_of = make()
    optimizer = torch.optim.AdamW(model.parameters())
    yield
    with patch.object(start, "Evaluator", partial(start.Evaluator, looks_inside=looks_inside)):
        recorder = path and netviz.Recorder(model, path=path, **keywords)
    for rows in torch.randint(4096, (steps, batch)):
        optimizer.zero_grad()
        loss_of(rows).backward()
        optimizer.step()
        yield
    if recorder:
        recorder.close()
    yield


def cost(model, steps=400):
    make, batch = {"resnet": (resnet, 64), "gpt": (gpt, 16)}[model]
    steps = int(steps)
    with TemporaryDirectory() as folder:
        paths = {"alone": None, "probe": Path(folder, "a.npz"), "inside": Path(folder, "b.npz")}
        ways = {name: training(make, batch, steps, path, name == "inside") for name, path in paths.items()}
        seconds = in_turns(ways, steps + 1)
        added = (seconds["inside"] - seconds["probe"]) / seconds["alone"]
        size = (paths["inside"].stat().st_size - paths["probe"].stat().st_size) / 1e6
    times = ", ".join(f"{name} {total:.1f} s" for name, total in seconds.items())
    print(f"{model}: {times}. Looking inside adds {added:.1%} and {size:.1f} MB.")


def films():
    with TemporaryDirectory() as folder:
        film = Path(folder, "film.mp4")
        for task in ("adder", "conv", "reverse", "digits"):
            deep = ["--hidden", "32,32,32,32,32", "--norm", "batch"] if task == "digits" else []
            subprocess.run(
                [*NETVIZ, "record", "--task", task, *deep, "-o", f"{folder}/{task}.npz"], check=True
            )

        def render(task, *flags):
            return [*NETVIZ, "render", f"{folder}/{task}.npz", "-o", film, *flags]

        panels = {"inside": "conv", "attention": "reverse", "histograms": "digits"}
        commands = {"the adder": render("adder")}
        commands |= {name: render(task, "--main", name) for name, task in panels.items()}
        commands |= {
            f"{task}'s neurons": render(task, "--nodes", "activations") for task in ("adder", "conv")
        }
        report("netviz", measure(commands, 5, film))
        for name, task in panels.items():
            baseline = [sys.executable, HERE / "inside_baseline.py", name, f"{folder}/{task}.npz", film]
            report(name, measure({"netviz": commands[name], "FuncAnimation": baseline}, 1, film))


if __name__ == "__main__":
    {"cost": cost, "films": films}[sys.argv[1]](*sys.argv[2:])
