"""The attention that a run holds is the model's own."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import netviz
from netviz.recording.inside import plan
from tests.recording.zoo import Net

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS, LENGTH, WIDTH, TOKENS = 6, 7, 8, 11


def trained(path, model, probe, loss, steps=3, **options):
    optimizer = torch.optim.SGD(model.parameters(), 0.3)
    with netviz.Recorder(model, path=path, probe=probe, **options):
        for _ in range(steps):
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()
    model.eval()
    return netviz.load(path)


def on_tokens(path, model, length=LENGTH, **options):
    x, y = torch.randint(TOKENS, (ROWS, length)), torch.randint(3, (ROWS,))
    return trained(path, model, (x, y), lambda: F.cross_entropy(model(x), y), **options), x


def assert_equal(run, own):
    found = netviz.attention(run)
    assert found.steps[[0, -1]].tolist() == run.steps[[0, -1]].tolist()
    assert len(found.layers) == len(own)
    for stored, wanted in zip(found.layers.values(), own, strict=True):
        _, _, heads, queries, keys = stored.shape
        assert heads == wanted.shape[1]
        np.testing.assert_allclose(stored[-1], wanted.detach()[found.rows, :, :queries, :keys], atol=2e-5)


def rows_first(q, k, v):
    weights = (q @ k.mT).softmax(-1)
    return weights, F.dropout(weights, 0.0) @ v


def merged_with_rows_first(q, k, v):
    weights = torch.bmm(q.flatten(0, 1), k.flatten(0, 1).mT).softmax(-1)
    return weights.view(len(q), 2, *weights.shape[1:]), torch.bmm(weights, v.flatten(0, 1)).view(v.shape)


def merged_with_heads_first(q, k, v):
    q, k, v = (torch.cat(each.unbind(1)) for each in (q, k, v))
    weights = torch.softmax(q.bmm(k.mT), 2)
    return torch.stack(weights.chunk(2), 1), torch.stack(weights.bmm(v).chunk(2), 1)


def positions_first(q, k, v):
    weights = nn.Softmax(dim=1)(torch.einsum("bhid,bhjd->ijbh", q, k))
    return weights.permute(2, 3, 0, 1), torch.einsum("ijbh,bhjd->bhid", weights, v)


def fused(q, k, v):
    mask = torch.ones(q.shape[2], q.shape[2]).triu(1).bool()
    weights = (0.3 * q @ k.mT).masked_fill(mask, -torch.inf).softmax(-1)
    return weights, F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3)


def two_heads(attend):
    def forward(net, x):
        q, k, v = net.qkv(net.embed(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        net.weights, mixed = attend(q, k, v)
        return net.head(mixed.mean(2).flatten(1)).softmax(-1)

    parts = {"embed": nn.Embedding(TOKENS, WIDTH), "qkv": nn.Linear(WIDTH, 3 * WIDTH)}
    return Net(forward, **parts, head=nn.Linear(WIDTH, 3))


@pytest.mark.parametrize(
    "attend", [rows_first, merged_with_rows_first, merged_with_heads_first, positions_first, fused]
)
def test_attention_that_is_written_by_hand(path, attend):
    model = two_heads(attend)
    run, x = on_tokens(path, model)
    model(x)
    assert_equal(run, [model.weights])
    [info] = run.header.inside.attention
    assert info.asking.lines == info.asked.lines == tuple(map(tuple, x.tolist()))


def test_a_long_input_is_cut(path):
    model = two_heads(fused)
    run, x = on_tokens(path, model, length=50)
    model(x)
    assert_equal(run, [model.weights])
    assert netviz.attention(run).layers["attention"].shape[3:] == (32, 32)


@pytest.mark.parametrize("batch_first", [True, False])
def test_torchs_own_layers_across_two_sequences(path, batch_first):
    def forward(net, source, target):
        pair = [net.source(source), net.target(target)]
        mixed = net.body(*(pair if batch_first else [each.transpose(0, 1) for each in pair]))
        return net.head(mixed.mean(int(batch_first)))

    body = nn.Transformer(WIDTH, 2, 1, 1, 16, 0.0, batch_first=batch_first)
    embeddings = {"target": nn.Embedding(9, WIDTH), "source": nn.Embedding(TOKENS, WIDTH)}
    model = Net(forward, **embeddings, body=body, head=nn.Linear(WIDTH, 3))
    source, target, y = (
        torch.randint(TOKENS, (ROWS, 5)),
        torch.randint(9, (ROWS, 5)),
        torch.randint(3, (ROWS,)),
    )
    run = trained(path, model, ((source, target), y), lambda: F.cross_entropy(model(source, target), y))
    own = []

    def ask(layer, args, keywords):
        own.append(
            layer.forward(*args, **keywords | {"need_weights": True, "average_attn_weights": False})[1]
        )

    for layer in model.modules():
        if isinstance(layer, nn.MultiheadAttention):
            layer.register_forward_pre_hook(ask, with_kwargs=True)
    model(source, target)
    assert_equal(run, own)
    across = run.header.inside.attention[-1]
    assert across.name == "body.decoder.layers.0.multihead_attn"
    assert (across.asking.lines[0], across.asked.lines[0]) == (
        tuple(target[0].tolist()),
        tuple(source[0].tolist()),
    )
    assert not across.asked.is_spelt  # one tokenizer cannot be for both


@pytest.mark.cpu_only("the stand-in has no nested tensors")
def test_a_look_leaves_the_outputs_of_a_padded_batch_as_the_users_evaluation_has_them(path):
    def forward(net, x):
        return net.head(net.body(net.embed(x), src_key_padding_mask=x == 0).mean(1))

    body = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, 2, 16, 0.0, batch_first=True), 1)
    model = Net(forward, embed=nn.Embedding(TOKENS, WIDTH), body=body, head=nn.Linear(WIDTH, 3))
    x, y = torch.randint(1, TOKENS, (ROWS, LENGTH)), torch.randint(3, (ROWS,))
    x[1:, 4:] = 0
    run = trained(path, model, (x, y), lambda: F.cross_entropy(model(x), y))
    with torch.no_grad():
        np.testing.assert_allclose(run.probe.outputs[-1], model(x), atol=1e-6)
    [weights] = netviz.attention(run).layers.values()
    assert not weights[:, 1:, :, :, 4:].any()


def test_a_decoder_that_asks_one_query_at_a_time(path):
    def forward(net, x):
        keys, state, net.weights = net.embed(x), torch.ones(len(x), 1, WIDTH), []
        for _ in range(3):
            net.weights.append(net.score(torch.tanh(keys + state)).mT.softmax(-1))
            state = torch.bmm(net.weights[-1], keys)
        return net.head(state[:, 0])

    model = Net(
        forward, embed=nn.Embedding(TOKENS, WIDTH), score=nn.Linear(WIDTH, 1), head=nn.Linear(WIDTH, 3)
    )
    run, x = on_tokens(path, model)
    model(x)
    assert_equal(run, [torch.cat(model.weights, 1)[:, None]])


@pytest.mark.parametrize("name", ["GPT2", "Qwen2", "T5"])
def test_hugging_face(path, name):
    import transformers

    sizes = {"vocab_size": TOKENS, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {
        "GPT2": {"bos_token_id": 0, "eos_token_id": 0},
        "Qwen2": {"num_key_value_heads": 2, "intermediate_size": 16},
        "T5": {"d_ff": 16, "d_kv": 4, "num_decoder_layers": 1, "decoder_start_token_id": 0},
    }[name]
    kind = transformers.AutoModelForSeq2SeqLM if name == "T5" else transformers.AutoModelForCausalLM
    model = kind.from_config(getattr(transformers, f"{name}Config")(**sizes))
    x = torch.randint(1, TOKENS, (ROWS, LENGTH))
    model.to(x.device)
    batch = {"input_ids": x, "attention_mask": torch.ones_like(x), "labels": x}
    batch["attention_mask"][0, -2:] = 0
    run = trained(path, model, batch, lambda: model(**batch).loss, tokenizer=list("abcdefghijk"))
    for module in model.modules():
        if hasattr(module, "set_attn_implementation"):
            module.set_attn_implementation("eager")
    own = model(**batch, output_attentions=True)
    maps = (
        [own.encoder_attentions, own.decoder_attentions, own.cross_attentions]
        if name == "T5"
        else [own.attentions]
    )
    assert_equal(run, [each for group in maps for each in group])
    [line, *_] = run.header.inside.attention[0].asked.lines
    assert "".join(run.header.vocabulary[token] for token in line) == "".join("abcdefghijk"[n] for n in x[0])


def test_a_softmax_over_classes_is_no_attention(path):
    model = nn.Sequential(nn.Embedding(TOKENS, 3), nn.Softmax(-1), nn.Flatten(), nn.Linear(3 * LENGTH, 3))
    with pytest.raises(netviz.NetvizError, match="holds no attention"):
        netviz.attention(on_tokens(path, model)[0])


def test_checkpoints_give_the_same(tmp_path):
    model, x = two_heads(rows_first), torch.randint(TOKENS, (ROWS, LENGTH))
    for step in (0, 5):
        nn.init.normal_(model.qkv.weight)
        torch.save(model.state_dict(), tmp_path / f"step{step}.pt")
    run = netviz.from_checkpoints(
        tmp_path / "step*.pt", model, path=tmp_path / "r.npz", probe=(x, x[:, 0] % 3)
    )
    model(x)
    assert_equal(run, [model.weights])


def test_the_first_batch_serves_a_translator_whose_loss_slices_its_outputs(path):
    def forward(net, source, target, scale):
        keys, queries = net.source(source).transpose(0, 1), net.target(target).transpose(0, 1)
        net.weights = (scale * net.query(queries) @ net.key(keys).mT).softmax(-1)
        return net.head(net.weights @ keys).transpose(0, 1)

    embeddings = {"source": nn.Embedding(TOKENS, WIDTH), "target": nn.Embedding(TOKENS, WIDTH)}
    layers = {
        "query": nn.Linear(WIDTH, WIDTH),
        "key": nn.Linear(WIDTH, WIDTH),
        "head": nn.Linear(WIDTH, TOKENS),
    }
    model = Net(forward, **embeddings, **layers)
    source, target = torch.randint(TOKENS, (5, ROWS)), torch.randint(TOKENS, (4, ROWS))

    def loss():
        return F.cross_entropy(model(source, target, 0.5)[1:].flatten(0, 1), target[1:].flatten())

    run = trained(path, model, "training", loss, tokenizer=list("abcdefghijk"))
    loss()
    assert_equal(run, [model.weights[:, None]])
    [info] = run.header.inside.attention
    assert info.asked.lines[1] == tuple(source[:, 1].tolist())
    assert not info.asked.is_spelt  # nothing says which of the two embeddings the tokenizer is for


def test_tokens_of_a_square_batch_that_has_time_first(path):
    def forward(net, x):
        embedded = net.embed(x)
        return net.head(net.attend(embedded, embedded, embedded)[0])

    parts = {"embed": nn.Embedding(TOKENS, WIDTH), "attend": nn.MultiheadAttention(WIDTH, 2)}
    model, text = (
        Net(forward, **parts, head=nn.Linear(WIDTH, TOKENS)),
        torch.randint(TOKENS, (ROWS + 1, ROWS)),
    )
    run = trained(
        path, model, "training", lambda: F.cross_entropy(model(text[:-1]).flatten(0, 1), text[1:].flatten())
    )
    assert run.header.inside.attention[0].asked.lines[0] == tuple(text[:-1, 0].tolist())


def test_the_tokens_are_the_followed_examples_when_only_one_fits(path, monkeypatch):
    monkeypatch.setattr(plan, "EXAMPLE_BYTES", 1)
    model, x = two_heads(rows_first), torch.randint(TOKENS, (ROWS, LENGTH))
    probe = netviz.Probe(x, x[:, 0] % 3, held_out=np.arange(ROWS) < 2)
    run = trained(path, model, probe, lambda: F.cross_entropy(model(x), x[:, 0] % 3))
    assert run.header.inside.attention[0].asked.lines == (tuple(x[0].tolist()),)
