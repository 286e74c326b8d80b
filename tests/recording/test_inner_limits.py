"""Past the limits on examples, heads and lengths, a training goes on unchanged, with one message."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import netviz
from netviz.recording.inside import plan

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory"),
    pytest.mark.cpu_only("the cap is on the host's memory"),
]

CAPPED = """
import json, re, resource, signal, sys, warnings
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset

import netviz, netviz.recording.torch_adapter
from netviz.recording.listening import calls


class Attending(nn.Module):
    def __init__(self, heads, is_stock, need_weights):
        super().__init__()
        self.need_weights = need_weights
        self.heads, self.embedding, self.last = heads, nn.Embedding(9, 2 * heads), nn.Linear(2 * heads, 2)
        self.attention = nn.MultiheadAttention(2 * heads, heads, batch_first=True) if is_stock else None

    def forward(self, tokens):
        x = self.embedding(tokens)
        if self.attention:
            return self.last(self.attention(x, x, x, need_weights=self.need_weights)[0].mean(1))
        x = x.unflatten(-1, (self.heads, 2)).transpose(1, 2)
        return self.last(F.scaled_dot_product_attention(x[:, :, :4], x, x).mean(2).flatten(1))


def attention(heads, length, rows=4, is_stock=False, need_weights=False):
    x, y = torch.randint(9, (rows, length)), torch.arange(rows) % 2
    return Attending(heads, is_stock, need_weights), [(x[:1], y[:1])] * 3, (x, y)


def examples(rows, has_loader, classes=2):
    global x  # where netviz looks for a loop's data
    x, y = torch.randn(rows, 2), torch.arange(rows) % 2
    loader = DataLoader(TensorDataset(x, y), 16)
    batches = islice(loader, 4) if has_loader else [(x[n : n + 16], y[n : n + 16]) for n in range(4)]
    return nn.Linear(2, classes), batches, None


class Vast(Dataset):
    def __len__(self):
        return 5_000_000_000

    def __getitem__(self, row):
        return torch.tensor([row % 7, row % 11]).float(), row % 2


def vast(start=0):
    data = Subset(Vast(), range(start, len(Vast()))) if start else Vast()
    return nn.Linear(2, 2), islice(DataLoader(data, 16), 4), None


def train(case, is_recorded):
    torch.manual_seed(0)
    model, batches, probe = eval(case)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with netviz.Recorder(model, probe=probe, overwrite=True) if is_recorded else nullcontext():
        for inputs, targets in batches:
            optimizer.zero_grad()
            F.cross_entropy(model(inputs), targets).backward()
            optimizer.step()
    return [*model.parameters(), torch.rand(1)]


torch.set_num_threads(1)
train("examples(64, True)", True)
used = int(re.search(r"VmSize:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
resource.setrlimit(resource.RLIMIT_AS, (used + 700_000_000,) * 2)
for case in sys.argv[1:]:
    signal.alarm(60)
    with warnings.catch_warnings(record=True, action="always") as said:
        is_same = all(map(torch.equal, train(case, False), train(case, True)))
    assert not calls.errors, calls.errors[0]
    header = netviz.load("run.npz").header
    stored = [[each.queries, each.keys] for each in header.inside.attention] if header.inside else []
    print(json.dumps([is_same, [str(each.message) for each in said], stored]), flush=True)
"""
CASES = {
    "examples(2_000_001, True)": ("one example in 4, as the limit is 1,000,000", []),
    "examples(2_000_001, False)": ("only in a tensor of up to 1,000,000 rows", []),
    "vast()": ("one example in 8,192", []),
    "vast(start=4_096_000_000)": ("one example in 8,192", []),
    "examples(64, True, classes=40_000)": ("the first 32,768 classes", []),
    "attention(4096, 8)": (None, [[4, 8]]),
    "attention(50_000, 8)": ("up to 4,096 heads", []),
    "attention(1, 131_072)": (None, [[4, 131_072]]),
    "attention(1, 131_073)": ("up to 131,072 tokens", []),
    "attention(2, 1300, rows=64, is_stock=True)": (None, [[1300, 1300]]),
    "attention(2, 4800, is_stock=True)": (None, [[4800, 4800]]),
    "attention(2, 4000, is_stock=True, need_weights=True)": ("goes on without the probe", []),
}


def test_the_training_goes_on_under_a_cap_on_memory_and_time(tmp_path):
    (tmp_path / "train.py").write_text(CAPPED)
    # Otherwise glibc may leave large freed blocks as holes in its heap, which count against the cap.
    env = os.environ | {"MALLOC_MMAP_THRESHOLD_": "1000000"}
    command = [sys.executable, "train.py", *CASES]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for (case, (expected, lengths)), line in zip(CASES.items(), done.stdout.splitlines(), strict=True):
        is_same, said, stored = json.loads(line)
        assert is_same and stored == lengths, case
        assert len(said) == (1 if expected else 0), (case, said)
        assert all(expected in message for message in said), (case, said)


class Layers(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.embedding, self.last = nn.Embedding(9, 4), nn.Linear(4, 2)
        self.layers = nn.ModuleList(nn.MultiheadAttention(4, 2, batch_first=True) for _ in range(count))

    def forward(self, tokens):
        x = self.embedding(tokens)
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        for layer in self.layers:
            x = layer(x, x, x, attn_mask=mask, need_weights=False)[0]
        return self.last(x.mean(1))


def test_the_limit_on_heads_is_for_all_layers_together(path, monkeypatch):
    monkeypatch.setattr(plan, "MOST_HEADS", 5)
    with pytest.warns(RuntimeWarning, match="left out some of the model's attention") as said:
        netviz.Recorder(Layers(4), path=path, probe=torch.randint(9, (4, 8))).close()
    assert len(said) == 1
    assert list(netviz.attention(path).layers) == ["layers.0", "layers.1"]


class Fused(Layers):
    def forward(self, tokens):
        x = self.embedding(tokens)[:, None]
        return self.last(nn.functional.scaled_dot_product_attention(x, x, x).mean((1, 2)))


def test_a_long_sequence_keeps_the_true_weights_of_its_first_tokens(tmp_path):
    tokens, stock, fused = torch.randint(9, (1, 1100)), Layers(1), Fused(0)
    x, mask = stock.embedding(tokens), nn.Transformer.generate_square_subsequent_mask(1100)
    of_stock = stock.layers[0](x, x, x, attn_mask=mask, average_attn_weights=False)[1]
    x = fused.embedding(tokens)[:, None]
    for model, weights in ((stock, of_stock), (fused, (x @ x.mT / 2).softmax(-1))):
        netviz.Recorder(model, path=tmp_path / "run.npz", probe=tokens, overwrite=True).close()
        [stored] = netviz.attention(tmp_path / "run.npz").layers.values()
        np.testing.assert_allclose(stored[0], weights[..., :32, :32].detach(), atol=1e-5)
