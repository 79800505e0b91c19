"""Train a tiny Llama for a few steps, straight from packed shards. Needs torch and transformers.

beamtok run examples/sample -o out/tiny --config lossless --vocab-size 1000 \
    --max-length 128 --pack best-fit
python examples/train_tiny_model.py out/tiny/shards --checkpoint out/tiny.pt

Run it again with more --steps, and it goes on with the batch after its last.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader
from transformers import LlamaConfig, LlamaForCausalLM

import beamtok
from beamtok.torch import IterableShardDataset


def batches(shards: str, steps_done: int) -> Iterator[dict[str, Any]]:
    """Yield the model's arguments, epoch after epoch."""
    dataset = IterableShardDataset(shards, batch_size=8, seed=0)
    loader = DataLoader(dataset, batch_size=None, num_workers=1)
    first_epoch, start = divmod(steps_done, len(loader))
    for epoch in itertools.count(first_epoch):
        dataset.set_epoch(epoch, start if epoch == first_epoch else 0)
        yield from loader


def tiny_model(vocab_size: int) -> LlamaForCausalLM:
    config = LlamaConfig(
        vocab_size=vocab_size,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
    return LlamaForCausalLM(config)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a tiny Llama on packed shards.")
    parser.add_argument("shards", help="The output of beamtok tokenize --pack.")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--checkpoint", type=Path, help="A file to resume from, and to save to.")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model = tiny_model(beamtok.Tokenizer.load(f"{arguments.shards}/_tokenizer").vocab_size)
    optimizer, step = torch.optim.AdamW(model.parameters(), lr=3e-3), 0
    if arguments.checkpoint and arguments.checkpoint.exists():
        step, weights, moments = torch.load(arguments.checkpoint)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)

    for batch in itertools.islice(batches(arguments.shards, step), max(arguments.steps - step, 0)):
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        step += 1
        if step == 1 or step % 10 == 0:
            print(f"step {step}: loss {loss.item():.4f}")
    if arguments.checkpoint:
        torch.save((step, model.state_dict(), optimizer.state_dict()), arguments.checkpoint)


if __name__ == "__main__":
    main()
