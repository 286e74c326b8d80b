"""A run file opens as it was written, or gives a short error that names the cause."""

import io
import json
import random
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from netviz import NetvizError, load
from netviz.runfile import archive
from netviz.runfile.header import MAX_NODES, Edge, Node, ParameterInfo, encode_header
from tests.runfile.sample import HEADER, TABLES, contents, save


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "run.npz", HEADER, TABLES)
    return tmp_path / "run.npz"


def refusal(path):
    with pytest.raises(NetvizError) as caught:
        contents(load(path))
    message = str(caught.value)
    assert message.count(str(path)) == 1
    assert len(message) < len(str(path)) + 260
    return message


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_version_opens_whole(path, version):
    run = load(Path(__file__).with_name(f"version{version}.npz"))
    assert (replace(run.header, series=()), contents(run)) == (
        replace(HEADER, version=version),
        contents(load(path)),
    )
    assert run.steps.tolist() == [0, 5, 7]
    assert run.layers[0].weight[1].tolist() == [[15, 16], [17, 18], [19, 20]]
    assert [indices.tolist() for indices in run.layers[1].indices] == [[0, 4], [0, 1, 2]]
    assert run.parameters["a.bias"].statistics["mean"].tolist() == [7, 22, 37]
    assert run.parameters["b.weight"].statistics["gradient_norm"].tolist() == [4, 9, 14]
    assert (run.probe.targets.tolist(), run.probe.info.input_names) == ([0, 8, 1, 2], ("left", "right"))
    assert repr(run) == "<Run 'Sample': 3 snapshots to step 7 (finished); 2 layers, 36 parameters; loss 0.5>"


def test_numpy_opens_it_without_pickle_and_may_compress_it(path):
    with np.load(path, allow_pickle=False) as arrays:
        assert json.loads(arrays["header"].tobytes())["title"] == "Sample"
        assert all(np.array_equal(arrays[name], table) for name, table in TABLES.items())
        np.savez_compressed(path.with_name("small.npz"), **arrays)
    assert contents(load(path.with_name("small.npz"))) == contents(load(path))


def test_loading_needs_no_torch(path):
    check = "import sys, netviz; netviz.load(sys.argv[1]).layers[0].weight; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check, path]).returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not replace an open file")
def test_an_open_run_outlives_its_file(path):
    run = load(path)
    save(path, HEADER, TABLES | {"snapshots": TABLES["snapshots"] + 1})
    assert np.array_equal(run.tables["values"].read(), TABLES["snapshots"][:, 0])


def test_what_is_not_a_run(path):
    whole = path.read_bytes()
    assert "no such file" in refusal(path.with_name("other.npz"))
    assert "folder" in refusal(path.parent)
    for data, cause in (
        (b"", "empty"),
        (b"step,loss\n1,2\n", "not a netviz run"),
        (whole[:-30], "truncated"),
    ):
        path.write_bytes(data)
        assert cause in refusal(path)
    for arrays in (
        {"x": np.ones(3)},
        {"header": np.frombuffer(b'{"format": "other"}', np.uint8)},
        {"header": np.ones(3)},
    ):
        np.savez(path, **arrays)
        assert "not a netviz run" in refusal(path)


def test_a_newer_version_is_named_before_anything_else_is_read(path):
    np.savez(path, header=encode_header(replace(HEADER, version=4)), new=np.array("text"))
    assert "format version 4" in refusal(path)


def test_objects_are_never_unpickled(path):
    np.savez(path, header=encode_header(HEADER), **TABLES | {"snapshots": np.array([{}])})
    assert "expected an array of numbers" in refusal(path)


def test_an_array_that_lies_about_its_size(path):
    lie = io.BytesIO()
    np.lib.format.write_array_header_1_0(lie, {"descr": "<f4", "fortran_order": False, "shape": (10**13,)})
    with zipfile.ZipFile(path, "a") as file:
        file.writestr("huge.npy", lie.getvalue())
    assert "claims the shape (10000000000000,)" in refusal(path)


def test_limits(path, monkeypatch):
    with np.load(path) as arrays:
        np.savez_compressed(path.with_name("packed.npz"), **arrays)
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    assert "the limit is 1.0 kB" in refusal(path.with_name("packed.npz"))
    save(path, replace(HEADER, nodes=HEADER.nodes + (Node("", "sum"),) * MAX_NODES), TABLES)
    assert "the limit is 20,000" in refusal(path)


@pytest.mark.parametrize(
    ("fields", "tables", "cause"),
    [
        ({"parameters": (ParameterInfo("a.weight", (10**6, 10**6)),)}, {}, "values should have the shape"),
        ({"parameters": (ParameterInfo("w", (3,), ((2, 1),)),)}, {}, "indices that it does not have"),
        ({"parameters": (ParameterInfo("w", (-3, -5)),)}, {}, "false shape"),
        ({"nodes": (Node("a", "dense", 3, {"weight": "gone"}),), "edges": ()}, {}, "lacks a parameter"),
        ({"nodes": (Node("a", "dense", 4, {"weight": "a.weight"}),), "edges": ()}, {}, "does not fit"),
        ({"edges": (Edge(2, 1),)}, {}, "to a later one"),
        ({"title": 5}, {}, "title"),
        ({}, {"snapshots": np.ones((3, 1, 15))}, "snapshots has the shape"),
        ({}, {"steps": np.array([0, 7, 5])}, "out of order"),
        ({}, {"metrics/0/values": np.ones(2)}, "metrics/0/values should have"),
        ({}, {"probe/targets": np.array([0, 9, 1, 2])}, "not one of the classes"),
        ({}, {"probe/inputs": np.ones((4, 3))}, "3 input names, not 2"),
    ],
)
def test_a_header_and_tables_that_disagree(path, fields, tables, cause):
    np.savez(path, header=encode_header(replace(HEADER, **fields)), **TABLES | tables)
    assert cause in refusal(path)


@pytest.mark.parametrize("compressed", [False, True])
def test_any_damage_gives_the_true_run_or_an_error(path, compressed):
    header, truth = load(path).header, contents(load(path))
    if compressed:
        np.savez_compressed(path, header=encode_header(header), **TABLES)
    whole, chance, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(400):
        data = bytearray(whole)
        for _ in range(chance.choice((1, 1, 4))):
            data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        path.write_bytes(data[: chance.randrange(len(data))] if chance.random() < 0.1 else data)
        try:
            run = load(path)
            assert (run.header, contents(run)) == (header, truth)
        except NetvizError:
            refused += 1
    assert 200 < refused < 400
