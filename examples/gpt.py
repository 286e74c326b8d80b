"""A GPT that learns to spell, a character at a time. Needs transformers.

The text is Python's language reference, by the Python Software Foundation, as it ships with Python.
"""

import re
from pydoc_data.topics import topics

import torch
from transformers import GPT2Config, GPT2LMHeadModel

import netviz

torch.manual_seed(0)
text = " ".join(re.findall(r"[A-Za-z][a-z]*[,.]?", " ".join(topics.values())))
characters = sorted(set(text))
tokens = torch.tensor([characters.index(character) for character in text])
rows = tokens.unfold(0, 64, 64)
rows = rows[torch.randperm(len(rows))]
held_out, training = rows[:128], rows[128:]

sizes = {"vocab_size": len(characters), "n_positions": 64, "n_embd": 96, "n_layer": 6, "n_head": 4}
model = GPT2LMHeadModel(GPT2Config(**sizes, attn_pdrop=0, resid_pdrop=0, bos_token_id=0, eos_token_id=0))
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)

probe = {"input_ids": held_out, "labels": held_out}
with netviz.Recorder(model, path="outputs/gpt.npz", probe=probe, tokenizer=characters) as rec:
    for batch in torch.randint(len(training), (1500, 16)):
        optimizer.zero_grad()
        loss = model(training[batch], labels=training[batch]).loss
        loss.backward()
        optimizer.step()
        rec.log(loss=loss)
