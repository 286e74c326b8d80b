"""Lightning, Hugging Face and Accelerate, each the real library."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

import netviz
from netviz.analysis.curves import charts
from netviz.recording.probe.survey import survey
from tests.recording.zoo import connections, mlp

# These libraries warn of much. The recorder's own warnings are RuntimeWarnings.
pytestmark = [
    pytest.mark.filterwarnings("ignore", "error::RuntimeWarning"),
    pytest.mark.cpu_only("they choose their own device"),
]

DATA = TensorDataset(torch.randn(16, 4, generator=torch.Generator().manual_seed(1)), torch.arange(16) % 2)


BY_STEP_AND_EPOCH = {"name": "train_loss", "on_step": True, "on_epoch": True}


def fit(path, epochs, checkpoint=None, logs=BY_STEP_AND_EPOCH, others=(), norm=False, **options):
    lightning = pytest.importorskip("lightning")

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.losses = mlp(4, 3, 2), []
            if norm:
                self.net.append(torch.nn.BatchNorm1d(2))

        def forward(self, x):
            return self.net(x)

        def training_step(self, batch):
            loss = F.cross_entropy(self.net(batch[0]), batch[1])
            self.losses.append(loss.item())
            if logs:
                self.log(value=loss, **logs)
            return loss

        def validation_step(self, batch):
            self.log("val_loss", F.cross_entropy(self.net(batch[0]), batch[1]))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    callbacks, module = [*others, netviz.LightningCallback(path, **options)], Classifier()
    trainer = lightning.Trainer(
        max_epochs=epochs, accumulate_grad_batches=2, accelerator="cpu", callbacks=callbacks, **quiet
    )
    trainer.fit(module, DataLoader(DATA, 4), DataLoader(DATA, 8), ckpt_path=checkpoint)
    trainer.save_checkpoint(path.with_name("last.ckpt"))
    return module, netviz.load(path)


def step_losses(module):
    return np.reshape(module.losses, (-1, 2)).mean(axis=1)


def test_lightning_records_and_resumes(path):
    module, run = fit(path, epochs=2)
    assert (run.steps.tolist(), run.header.steps_per_epoch) == ([0, 1, 2, 3, 4], 2)
    assert connections(run) == {"input > net.0", "net.0 > net.2"}
    assert np.allclose(
        np.diff(run.layers[0].weight, axis=0), -0.1 * run.layers[0].weight_gradient[1:], atol=1e-6
    )
    assert run.metrics["train_loss"].values.tolist() == module.losses
    logged = {
        name: metric.steps.tolist() for name, metric in run.metrics.items() if metric.origin == "Lightning"
    }
    assert logged == {"train_loss": [0, 1, 1, 2, 2, 3, 3, 4], "val_loss": [2, 4], "train_loss_epoch": [2, 4]}
    module, run = fit(path, epochs=3, checkpoint=path.with_name("last.ckpt"), logs=False)
    assert run.steps.tolist() == list(range(7))
    assert run.metrics["loss"].steps.tolist() == [1, 2, 3, 4, 5, 6]
    assert run.metrics["loss"].values[4:] == pytest.approx(step_losses(module))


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
    assert [(curve.parts, curve.minor) for curve in chart.curves] == [("labels", False)]


@pytest.mark.parametrize("name", ["train_loss", "loss"])
def test_lightning_charts_each_step_s_loss_before_one_logged_by_epoch(path, name):
    module, run = fit(path, epochs=2, logs={"name": name, "on_step": False, "on_epoch": True})
    assert run.metrics["loss"].values == pytest.approx(step_losses(module))
    assert run.metrics["train_loss" if name == "train_loss" else "loss_epoch"].steps.tolist() == [2, 4]
    assert [curve.name for curve in charts([run])[0].curves] == ["loss", "val_loss"]


@pytest.mark.parametrize("ending", ["EMA", "SWA", "EMA and early stopping"])
def test_lightning_keeps_the_last_trained_step(path, ending, either_size):
    callbacks = pytest.importorskip("lightning.pytorch.callbacks")
    trained = []

    class Spy(callbacks.Callback):
        def on_train_batch_end(self, trainer, module, *_):
            if not trainer.fit_loop._skip_backward:
                trained[:] = trainer.global_step, module.net[0].weight.detach().clone()

    others = [callbacks.WeightAveraging() if "EMA" in ending else callbacks.StochasticWeightAveraging(0.1, 1)]
    if "early" in ending:
        others.append(callbacks.EarlyStopping("val_loss", min_delta=9, patience=1))
    module, run = fit(path, epochs=4, others=[*others, Spy()], every=3, probe=DATA, norm=True)
    assert run.steps[-1] == run.probe.steps[-1] == trained[0] == (4 if "early" in ending else 8)
    assert np.array_equal(run.layers[0].weight[-1], trained[1])
    assert not torch.equal(module.net[0].weight, trained[1])


def small_gpt2(transformers):
    sizes = {"vocab_size": 20, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 2}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


def test_hugging_face_keeps_the_step_that_stopped_it_early_and_each_step_s_loss(path, either_size):
    transformers = pytest.importorskip("transformers")
    model, trained = small_gpt2(transformers), []
    data = [{"input_ids": row, "labels": row} for row in torch.randint(20, (12, 6))]

    class Spy(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            trained.append(model.lm_head.weight.detach().clone())

    best = {"load_best_model_at_end": True, "metric_for_best_model": "loss", "greater_is_better": True}
    batches = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "num_train_epochs": 9}
    arguments = transformers.TrainingArguments(
        str(path.with_name("out")),
        eval_strategy="epoch",
        save_strategy="epoch",
        use_cpu=True,
        **best,
        **batches,
    )
    callbacks = [netviz.TrainerCallback(path, every=4), Spy(), transformers.EarlyStoppingCallback(1)]
    trainer = transformers.Trainer(
        model, arguments, train_dataset=data, eval_dataset=data, callbacks=callbacks
    )
    mean_loss, run = trainer.train().training_loss, netviz.load(path)
    assert run.steps.tolist() == [0, 4, 6] and not torch.equal(model.lm_head.weight, trained[-1])
    assert np.array_equal(run.layers[-1].weight[-1], trained[-1])
    assert run.metrics["loss"].steps.tolist() == [1, 2, 3, 4, 5, 6]
    assert run.metrics["loss"].values.mean() == pytest.approx(mean_loss)
    assert "training_step" not in vars(trainer)


@pytest.mark.parametrize("form", ["dict", "pair", "call"])
@pytest.mark.parametrize("causal", [True, False])
def test_a_model_s_own_loss_is_the_probe_s_and_only_a_causal_one_is_shifted(path, form, causal, monkeypatch):
    transformers = pytest.importorskip("transformers")
    monkeypatch.setattr(survey, "CHUNK_VALUES", 600)
    sizes = {"vocab_size": 20, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    bert = transformers.BertConfig(**sizes, intermediate_size=8)
    model = (small_gpt2(transformers) if causal else transformers.BertForMaskedLM(bert)).eval()
    tokens = torch.randint(1, 20, (12, 6))
    labels = tokens.masked_fill(torch.arange(6) > 1 + torch.arange(12)[:, None] % 5, -100)
    batch = {"input_ids": tokens, "labels": labels}
    own = netviz.Probe(batch, call=lambda model, batch: (model(**batch), batch["labels"]))
    netviz.Recorder(
        model, path=path, probe={"dict": batch, "pair": (tokens, labels), "call": own}[form]
    ).close()
    run, outputs = netviz.load(path), model(**batch)
    assert run.metrics["val_loss"].values[0] == pytest.approx(outputs.loss.item(), rel=1e-5)
    assert np.array_equal(run.probe.targets, labels[:, 1:] if causal else labels)
    assert np.array_equal(run.probe.outputs[0], outputs.logits.argmax(-1)[:, : 6 - causal])
