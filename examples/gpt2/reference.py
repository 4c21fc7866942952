"""Holds the example against `transformers`.

    python reference.py check LOGITS.npy     compares the logits of "Hello, my" with the sample in reference.json
    python reference.py pin                  writes that sample
    python reference.py time MODEL DEVICE    prints the tokens a second of `transformers`, as the example counts its own
    python reference.py seeded FOLDER        adds random weights of GPT-2's size to distilgpt2's config.json and tokenizer.json

Only the first needs no more than NumPy.
"""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

SAMPLE = Path(__file__).with_name("reference.json")
PROMPT = "Hello, my"
# The sample has every so many tokens of the vocabulary.
STEP = 503


def check(path: str) -> None:
    """Fails unless the logits are within 1e-3 of the sample."""
    got, want = np.load(path)[:, ::STEP], np.array(json.loads(SAMPLE.read_text())["logits"])
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-3)
    print(f"{want.size} logits are within {abs(got - want).max():.1e} of those of transformers")


def load(name: str, device: str) -> tuple[Any, Any]:
    """A model, and the prompt's tokens."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
    return AutoModelForCausalLM.from_pretrained(name).to(device).requires_grad_(False), tokens.to(device)


def pin() -> None:
    """Writes the sample."""
    import transformers

    model, tokens = load("distilbert/distilgpt2", "cpu")
    logits = model(tokens).logits[0, :, ::STEP].double().numpy().round(5).tolist()
    source = f"distilbert/distilgpt2 in transformers {transformers.__version__}"
    SAMPLE.write_text(json.dumps({"source": source, "logits": logits}) + "\n")


def seeded(folder: Path) -> None:
    """Writes a model for machines that cannot download one."""
    from safetensors.numpy import save_file

    config = json.loads((folder / "config.json").read_text()) | {"n_layer": 12}
    rng, width = np.random.default_rng(0), config["n_embd"]
    shapes: dict[str, tuple[int, ...]] = {"wte.weight": (config["vocab_size"], width), "wpe.weight": (1024, width)}
    layers = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for name in ["ln_f", *(f"h.{block}.ln_{number}" for block in range(12) for number in (1, 2))]:
        shapes |= {f"{name}.weight": (width,), f"{name}.bias": (width,)}
    for block in range(12):
        for name, (into, out) in layers.items():
            shapes |= {f"h.{block}.{name}.weight": (into * width, out * width), f"h.{block}.{name}.bias": (out * width,)}
    weights = {}
    for name, shape in shapes.items():
        is_scale = "ln_" in name and name.endswith("weight")
        weights[f"transformer.{name}"] = (rng.random(shape, np.float32) - 0.5) / 16 + is_scale
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))


def measure(name: str, device: str, count: int = 100) -> None:
    """Takes the median of five runs, each less the time of its first token."""
    model, tokens = load(name, device)

    def seconds(new: int) -> float:
        start = time.perf_counter()
        options = {"do_sample": True, "top_k": 50, "top_p": 0.95, "pad_token_id": 0}
        model.generate(tokens, min_new_tokens=new, max_new_tokens=new, **options).cpu()
        return time.perf_counter() - start

    seconds(count)
    print(f"{count / statistics.median(seconds(count + 1) - seconds(1) for _ in range(5)):.1f} tokens a second")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["check", path]:
            check(path)
        case ["pin"]:
            pin()
        case ["time", name, device]:
            measure(name, device)
        case ["seeded", folder]:
            seeded(Path(folder))
        case _:
            sys.exit(__doc__)
