"""ResNet-50 and GPT-2 under autocast, and a model compiled with CUDA graphs: alone, recorded and probed.

    python benchmarks/gpu.py [DEVICE] [STEPS]

It exits with 1 unless every way ends with the same weights. On the CPU the models and batches are small, and
nothing is compiled: that only tries the script. It needs the extra `transformers`.
"""

import os
import sys
from contextlib import nullcontext
from tempfile import TemporaryDirectory
from time import perf_counter

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # or cuBLAS is not deterministic

import torch
import transformers
from torch import nn
from torch.nn import functional as F

import netviz


def resnet(device):
    depths, rows, side = ([3, 4, 6, 3], 128, 224) if device == "cuda" else ([1, 1, 1, 1], 4, 32)
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(depths=depths, num_labels=10))
    x, y = torch.randn(rows, 3, side, side, device=device), torch.randint(10, (rows,), device=device)
    return model.to(device), x, y, lambda outputs, targets: F.cross_entropy(outputs.logits, targets)


def gpt2(device):
    layers, rows, length = (12, 8, 1024) if device == "cuda" else (1, 4, 8)
    config = transformers.GPT2Config(n_layer=layers, attn_implementation="eager", use_cache=False)
    text = torch.randint(config.vocab_size, (rows, length + 1), device=device)

    def loss_fn(outputs, targets):
        return F.cross_entropy(outputs.logits.flatten(0, 1), targets.flatten())

    return transformers.GPT2LMHeadModel(config).to(device), text[:, :-1], text[:, 1:], loss_fn


def graphed(device):
    width, rows = (4096, 4096) if device == "cuda" else (64, 64)
    layers = [part for _ in range(6) for part in (nn.Linear(width, width), nn.GELU())]
    model = nn.Sequential(*layers, nn.Linear(width, 10)).to(device)
    x, y = torch.randn(rows, width, device=device), torch.randint(10, (rows,), device=device)
    return torch.compile(model, mode="reduce-overhead", disable=device != "cuda"), x, y, F.cross_entropy


def train(make, device, steps, way, path):
    """Seconds, the device's peak MB, and the weights at the end."""
    torch.manual_seed(0)
    model, x, y, loss_fn = make(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)

    def step():
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16):
            loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    for _ in range(3):  # compiling and choosing kernels
        step()
    if device == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    start, probe = perf_counter(), {"probe": (x, y), "loss_fn": loss_fn} if way == "probed" else {}
    with (
        nullcontext() if way == "alone" else netviz.Recorder(model, path=path, overwrite=True, **probe) as rec
    ):
        for _ in range(steps):
            loss = step()
            if rec:
                rec.log(loss=loss)
    loss.item()  # waits for the device
    seconds, peak = perf_counter() - start, torch.cuda.max_memory_allocated() / 1e6 if device == "cuda" else 0
    return seconds, peak, [tensor.cpu() for tensor in model.state_dict().values()]


def main(device="cuda", steps="1000"):
    torch.use_deterministic_algorithms(True, warn_only=True)
    all_same = True
    with TemporaryDirectory() as folder:
        for make in (resnet, gpt2, graphed):
            found = {
                way: train(make, device, int(steps), way, f"{folder}/run.npz")
                for way in ("alone", "recorded", "probed")
            }
            alone, _, expected = found["alone"]
            for way, (seconds, peak, weights) in found.items():
                same = all(map(torch.equal, weights, expected, strict=True))
                all_same &= same
                verdict = "bit-identical" if same else "DIFFERENT"
                print(
                    f"{make.__name__:8}{way:9}{seconds:8.2f} s {seconds / alone - 1:+7.1%} {peak:7.0f} MB "
                    f"{verdict}"
                )
    sys.exit(not all_same)


if __name__ == "__main__":
    main(*sys.argv[1:])
