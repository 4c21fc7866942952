"""Holds the example against `transformers`.

    python reference.py check LOGITS.npy     compares the logits of "Hello, my" with the sample in reference.json
    python reference.py pin                  writes that sample
    python reference.py time MODEL DEVICE    prints the tokens a second of `transformers`, as the example counts its own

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
        case _:
            sys.exit(__doc__)
