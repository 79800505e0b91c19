"""Tiny models, and a `Trainer` that records what its model is given and gives."""

import torch
import transformers


def tiny_model(kind="llama", attention="sdpa"):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    own = {
        "llama": {"intermediate_size": 32},
        "gpt2": {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
        "mistral": {"intermediate_size": 32, "num_key_value_heads": 1, "sliding_window": 8},
    }
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=320, initializer_range=0.3, **sizes, **own.get(kind, {})
    )
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


def recording_trainer(model, dataset, folder, collator=None, **arguments):
    """Return a trainer that leaves the weights as they are, and a list of its model's calls."""
    calls = []
    model.register_forward_hook(
        lambda _, __, given, output: calls.append({**given, "logits": output.logits.detach()}),
        with_kwargs=True,
    )
    defaults = {"per_device_train_batch_size": 3, "num_train_epochs": 1, "save_strategy": "no"}
    settings = transformers.TrainingArguments(
        folder, learning_rate=0, use_cpu=True, disable_tqdm=True, **defaults | arguments
    )
    trainer = transformers.Trainer(model, settings, collator, dataset)
    return trainer, calls
