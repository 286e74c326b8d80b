import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import netviz
from netviz.cli.main import main
from netviz.cli.shell import quoted
from netviz.maths.scoring import rows_right
from netviz.tasks import training


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(line):
    return CliRunner().invoke(main, ["record", *shlex.split(line)])


def test_the_adder_is_solved_and_its_curve_agrees_with_its_answers():
    result = record("--task adder")
    closing, wrote = result.output.splitlines()
    assert closing.startswith("256 of 256 training sums right") and wrote.startswith("Wrote run.npz (")
    run = netviz.load("run.npz")
    assert (run.header.title, run.header.loss, run.header.seed) == ("Learning 4-bit addition", "sse", 0)
    right = rows_right("bits", run.probe.outputs.read(), run.probe.targets).mean(axis=1)
    np.testing.assert_allclose(run.metrics["accuracy"].values, right)
    np.testing.assert_array_equal(run.probe.steps, run.steps)
    assert right[-1] == 1


def test_flags_mean_what_they_say_and_the_command_repeats_the_run():
    record("--task xor --optimizer sgd --lr 1 --steps 25 --every 10 --hidden 3,2 --activation tanh --seed 7")
    run = netviz.load("run.npz")
    assert run.steps.tolist() == [0, 10, 20, 25]
    assert [(layer.weight.shape[1], layer.activation) for layer in run.layers] == [
        (3, "tanh"),
        (2, "tanh"),
        (1, "sigmoid"),
    ]
    record(run.header.command.removeprefix("netviz record") + " -o again.npz")
    np.testing.assert_array_equal(netviz.load("again.npz").layers[0].weight, run.layers[0].weight)


def test_the_worked_case_records_a_gradient_of_24():
    record("--task chain --every 1")
    first = netviz.load("run.npz").layers[0]
    assert first.weight_gradient[1].item() == 24 and (first.bias == 1).all()


def test_held_out_rows_are_reported_and_recorded_apart():
    output = record("--holdout 0.2 --steps 5").output
    assert "of 205 training sums right and " in output and "of 51 held-out sums right" in output
    run = netviz.load("run.npz")
    assert run.probe.held_out.sum() == 51 and {"accuracy", "val_accuracy"} <= set(run.metrics)


def test_a_failed_run_says_so_and_is_kept():
    output = record("--task xor --hidden 0 --steps 200").output
    assert "Not solved: no straight line" in output and "--hidden 2" in output
    assert len(netviz.load("run.npz").layers) == 1
    assert "another --seed or a wider --hidden" in record("--task spiral --steps 5 -o short.npz").output
    assert "diverged" in record("--task chain --lr 10 -o diverged.npz").output


def test_a_table_is_learnt_and_its_errors_are_in_its_own_units():
    rows = "".join(f"{x};{'ab'[x % 2]};{1000 * x + 5000 * (x % 2)}\n" for x in range(30))
    Path("my table.csv").write_text("x;kind;y\n" + rows)
    assert "30 of 30 training rows right" in record("--data 'my table.csv' --target kind --keep x").output
    output = record("--data 'my table.csv' --target Y --keep x --steps 300 --overwrite").output
    run = netviz.load("run.npz")
    [(_, spread)] = run.probe.info.target_scaling
    error = float(output.split("RMS error of ")[1].split()[0].replace(",", ""))
    assert error == pytest.approx(spread * run.metrics["loss"].values[-1] ** 0.5, rel=0.01)
    assert error < 0.1 * spread and f"--data {quoted('my table.csv')}" in run.header.command
    assert "is the table" in record("--data 'my table.csv' --target y -o 'my table.csv' --overwrite").output


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--task sudoku", "sudoku"),
        ("--task xor --bits 3", "--bits is for the adder"),
        ("--task xor --holdout 0.2", "at least 10 examples"),
        ("--holdout 20", "such as 0.2"),
        ("--holdout nan", "such as 0.2"),
        ("--bits 7", "--bits"),
        ("--hidden 8,x", "such as 8 or 8,8"),
        ("--hidden 99999,99999", "limit"),
        ("--lr nan", "--lr"),
        ("--steps 0", "--steps"),
        ("--device tpu", "no device called"),
        ("--data missing.csv", "--target"),
        ("--data missing.csv --target y", "Cannot read missing.csv"),
        ("--task xor --data t.csv --target y", "not both"),
    ],
)
def test_a_bad_flag_fails_before_any_file_is_touched(line, cause):
    Path("run.npz").write_text("earlier work")
    result = record(line + " --overwrite")
    assert isinstance(result.exception, SystemExit) and cause in result.output
    assert [path.read_text() for path in Path().iterdir()] == ["earlier work"]


def test_ctrl_c_in_mid_step_leaves_a_run_of_whole_steps(monkeypatch):
    record("--task chain --steps 7 -o whole.npz")
    losses = []

    def interrupting(outputs, targets):
        losses.append(outputs.requires_grad)
        if sum(losses) == 7 and outputs.requires_grad:
            signal.raise_signal(signal.SIGINT)
        return ((outputs - targets) ** 2).sum()

    monkeypatch.setitem(training.LOSSES, "sse", interrupting)
    result = record("--task chain")
    run = netviz.load("run.npz")
    assert result.exit_code == 130 and "Interrupted" in result.output and "Wrote run.npz" in result.output
    assert (run.header.state, run.steps[-1]) == ("interrupted", 7)
    assert run.layers[0].weight[-1] == netviz.load("whole.npz").layers[0].weight[-1]


def test_recording_a_task_loads_neither_the_compiler_nor_matplotlib():
    code = (
        "import sys; from netviz.cli.main import main;"
        "main(['record', '--task', 'xor'], standalone_mode=False);"
        "print({'torch._dynamo', 'matplotlib', 'clevercsv'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1] == "set()"
