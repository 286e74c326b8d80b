"""Lightning, Hugging Face and Accelerate, each the real library."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

import netviz
from netviz.analysis.curves import charts
from tests.recording.zoo import connections, mlp

# These libraries warn of much. The recorder's own warnings are RuntimeWarnings.
pytestmark = pytest.mark.filterwarnings("ignore", "error::RuntimeWarning")

DATA = TensorDataset(torch.randn(16, 4, generator=torch.Generator().manual_seed(1)), torch.arange(16) % 2)


def fit(path, epochs, checkpoint=None, logs=True):
    lightning = pytest.importorskip("lightning")

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.losses = mlp(4, 3, 2), []

        def training_step(self, batch):
            loss = F.cross_entropy(self.net(batch[0]), batch[1])
            self.losses.append(loss.item())
            if logs:
                self.log("train_loss", loss, on_step=True, on_epoch=True)
            return loss

        def validation_step(self, batch):
            self.log("val_loss", F.cross_entropy(self.net(batch[0]), batch[1]))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    callbacks, module = [netviz.LightningCallback(path)], Classifier()
    trainer = lightning.Trainer(
        max_epochs=epochs, accumulate_grad_batches=2, accelerator="cpu", callbacks=callbacks, **quiet
    )
    trainer.fit(module, DataLoader(DATA, 4), DataLoader(DATA, 8), ckpt_path=checkpoint)
    trainer.save_checkpoint(path.with_name("last.ckpt"))
    return module, netviz.load(path)


def test_lightning_records_and_resumes(path):
    module, run = fit(path, epochs=2)
    assert (run.steps.tolist(), run.header.steps_per_epoch) == ([0, 1, 2, 3, 4], 2)
    assert connections(run) == {"input > net.0", "net.0 > net.2"}
    assert np.allclose(
        np.diff(run.layers[0].weight, axis=0), -0.1 * run.layers[0].weight_gradient[1:], atol=1e-6
    )
    assert run.metrics["train_loss"].values.tolist() == module.losses
    assert {name: metric.steps.tolist() for name, metric in run.metrics.items() if name != "train_loss"} == {
        "val_loss": [2, 4],
        "train_loss_epoch": [2, 4],
    }
    module, run = fit(path, epochs=3, checkpoint=path.with_name("last.ckpt"), logs=False)
    assert run.steps.tolist() == list(range(7))
    assert run.metrics["loss"].values.tolist() == module.losses


def test_hugging_face_trains_a_small_gpt2(path):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("accelerate")
    config = transformers.GPT2Config(
        vocab_size=20, n_positions=8, n_embd=8, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )
    model, tokens = transformers.GPT2LMHeadModel(config), torch.randint(20, (8, 6))
    data = [{"input_ids": row, "labels": row} for row in tokens]
    arguments = transformers.TrainingArguments(
        str(path.with_name("out")),
        max_steps=3,
        per_device_train_batch_size=4,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=2,
        save_steps=2,
        load_best_model_at_end=True,
        greater_is_better=True,
        use_cpu=True,
        report_to=[],
    )
    callback = netviz.TrainerCallback(path, every=2, probe=data)
    trainer = transformers.Trainer(
        model, arguments, train_dataset=data, eval_dataset=data, callbacks=[callback]
    )
    trainer.train()
    run = netviz.load(path)
    assert run.steps.tolist() == run.probe.steps.tolist() == [0, 2, 3]
    assert run.metrics["loss"].values.tolist() == [
        row["loss"] for row in trainer.state.log_history if "loss" in row
    ]
    assert run.metrics["val_loss"].steps[0] == 2
    assert np.array_equal(run.probe.outputs[1], model.eval()(tokens).logits.argmax(-1)[:, :-1])
    assert np.array_equal(run.probe.targets, tokens[:, 1:])

    layers = {layer.name.removeprefix("transformer."): layer for layer in run.layers}
    widening = layers["h.0.mlp.c_fc"]
    assert (widening.kind, widening.activation, widening.weight.shape) == ("dense", "gelu", (3, 32, 8))
    assert layers["lm_head"].parameters["weight"] is layers["wte"].parameters["weight"]
    assert [name for name, layer in layers.items() if layer.node.output] == ["lm_head"]
    assert "transformer.h.0.mlp.c_proj + transformer.h.1.attn.c_proj" in connections(run)
    assert run.header.untraced is None


def test_accelerate_s_wrapped_objects(path):
    accelerate = pytest.importorskip("accelerate")
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerator, model = (
        accelerate.Accelerator(cpu=True, mixed_precision="bf16", gradient_accumulation_steps=2),
        mlp(4, 3, 2),
    )
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), 0.1), DataLoader(DATA, 4, shuffle=True)
    )
    with netviz.Recorder(model, optimizer, path, probe=loader):
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(F.cross_entropy(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    run = netviz.load(path)
    assert (run.steps.tolist(), len(run.probe.held_out)) == ([0, 1, 2], 16)
    assert connections(run) == {"input > 0", "0 > 2"}


def test_an_encoder_decoder_is_scored_on_its_labels_unshifted(path):
    transformers = pytest.importorskip("transformers")
    sizes = {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=9, decoder_start_token_id=0, **sizes)
    model, tokens = transformers.T5ForConditionalGeneration(config).eval(), torch.randint(9, (4, 12))
    netviz.Recorder(model, path=path, probe={"input_ids": tokens, "labels": tokens}).close()
    run, chosen = netviz.load(path), model(input_ids=tokens, labels=tokens).logits.argmax(-1)
    assert (run.probe.outputs[0].tolist(), run.probe.targets.tolist()) == (chosen.tolist(), tokens.tolist())
    own_loss = model(input_ids=tokens, labels=tokens).loss.item()
    assert run.metrics["val_loss"].values[0] == pytest.approx(own_loss, rel=1e-5)
    _, chart = charts([run])
    assert [(curve.label, curve.bits) for curve in chart.curves] == [("labels", False)]
