"""Train a tiny Llama for a few steps, straight from packed shards. Needs torch and transformers.

beamtok run examples/sample -o out/tiny --config lossless --vocab-size 1000 \
    --max-length 128 --pack best-fit --shuffle 1
python examples/train_tiny_model.py out/tiny/shards
"""

import argparse
import itertools
from collections.abc import Iterator

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import beamtok

IGNORED = -100


def batches(shards: str) -> Iterator[dict[str, torch.Tensor]]:
    """Yield the model's arguments, epoch after epoch."""
    while True:
        for arrays in beamtok.open_shards(shards, batch_size=8):
            batch = {name: torch.from_numpy(array) for name, array in arrays.items()}
            # Neither padding nor a document's first token, at position 0, can be predicted.
            learned = batch["position_ids"] > 0
            if "loss_mask" in batch:
                learned &= batch["loss_mask"] == 1
            # Given no attention mask, transformers keeps documents apart by their positions.
            yield {
                "input_ids": batch["input_ids"],
                "position_ids": batch["position_ids"],
                "labels": batch["input_ids"].where(learned, IGNORED),
            }


def tiny_model(vocab_size: int) -> LlamaForCausalLM:
    config = LlamaConfig(
        vocab_size=vocab_size,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        use_cache=False,
    )
    return LlamaForCausalLM(config)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a tiny Llama on packed shards.")
    parser.add_argument("shards", help="The output of beamtok tokenize --pack.")
    parser.add_argument("--steps", type=int, default=50)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model = tiny_model(beamtok.Tokenizer.load(f"{arguments.shards}/_tokenizer").vocab_size)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step, batch in enumerate(itertools.islice(batches(arguments.shards), arguments.steps), 1):
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step == 1 or step % 10 == 0:
            print(f"step {step}: loss {loss.item():.2f}")


if __name__ == "__main__":
    main()
