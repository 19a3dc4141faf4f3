"""Prints the seconds that PyTorch transformers takes to embed a JSON list of texts.

Run `python embed.py TEXTS.json`. It uses 6 blocks of GPT-2 and batches of 32 texts sorted by
length. Imports and model loading are excluded.
"""

import json
import sys
import time
from pathlib import Path

from loading import get_device


def main() -> None:
    """Embeds the texts in the file `sys.argv[1]`, and prints the seconds."""
    import torch
    import transformers

    name, texts = "openai-community/gpt2", json.loads(Path(sys.argv[1]).read_bytes())
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, pad_token="<|endoftext|>")
    model = transformers.AutoModel.from_pretrained(name, n_layer=6, use_cache=False).eval()
    model.to(get_device())
    start = time.perf_counter()
    sorted_ids = sorted(tokenizer(texts, truncation=True, max_length=512)["input_ids"], key=len)
    with torch.inference_mode():
        for offset in range(0, len(sorted_ids), 32):
            batch = tokenizer.pad(
                {"input_ids": sorted_ids[offset : offset + 32]}, return_tensors="pt"
            )
            batch = batch.to(model.device)
            mask = batch["attention_mask"][..., None]
            (model(**batch).last_hidden_state * mask).sum(1).div(mask.sum(1)).cpu()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
