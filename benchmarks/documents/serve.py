"""`python -m benchmarks.documents.serve MODEL`: an encoder-decoder model behind the chat protocol.

The usual servers take only decoders, and flan-t5 is none. This one decodes greedily, on loopback.
"""

from __future__ import annotations

import threading
from typing import Any

import click
import uvicorn
from fastapi import FastAPI
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer


@click.command()
@click.argument("name")
@click.option("--port", default=8000, show_default=True)
def main(name: str, port: int) -> None:
    """Serve the model NAME at http://127.0.0.1:PORT/v1."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSeq2SeqLM.from_pretrained(name)
    app = FastAPI()
    busy = threading.Lock()

    @app.post("/v1/chat/completions")
    def complete(request: dict[str, Any]) -> dict[str, Any]:
        with busy:
            inputs = tokenizer(request["messages"][-1]["content"], return_tensors="pt")
            generated = model.generate(**inputs, max_new_tokens=request["max_tokens"], do_sample=False)
            reply = generated[0, 1:]  # Without the decoder's start token.
            message = {"role": "assistant", "content": tokenizer.decode(reply, skip_special_tokens=True)}
        ended = "stop" if reply[-1] == tokenizer.eos_token_id else "length"
        return {
            "choices": [{"index": 0, "message": message, "finish_reason": ended}],
            "usage": {"prompt_tokens": inputs["input_ids"].shape[1], "completion_tokens": len(reply)},
        }

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")


if __name__ == "__main__":
    main()
