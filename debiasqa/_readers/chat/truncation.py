"""Telling from a server's token counts that it cut a prompt without saying so."""

from __future__ import annotations

import re
from collections.abc import Mapping

from debiasqa._readers.reader import Reply

_SMALLEST_CONTEXT = 32
"""A lower count is a placeholder, from a server that does not count."""
_WORD = re.compile(r"[\u3040-\u9fff]{1,3}|[^\W\u3040-\u9fff]+")
"""A word, or three Chinese or Japanese characters. Each takes about one token at the least."""
_LEAST_TOKENS_PER_WORD = 0.8
_FEWEST_AT_CEILING = 5


def as_too_long(reply: Reply) -> Reply:
    """Turn the reply to a prompt that was cut into a failed one."""
    return reply._replace(text="", fault="too long")


def has_too_few_tokens(prompt: str, reply: Reply) -> bool:
    """Tell whether the server counted fewer tokens than any tokenizer makes of this prompt."""
    fewest = _LEAST_TOKENS_PER_WORD * len(_WORD.findall(prompt))
    return _SMALLEST_CONTEXT <= reply.prompt_tokens < fewest


def at_ceiling(replies: Mapping[str, Reply]) -> list[str]:
    """Find the prompts that were cut to one size, even if each lost little.

    Whole prompts thin out towards the highest count. Cut ones pile up at it, however long they were.
    """
    counts = {prompt: reply.prompt_tokens for prompt, reply in replies.items()}
    ceiling = max(counts.values(), default=0)
    piled = [prompt for prompt, count in counts.items() if count == ceiling]
    just_below = [prompt for prompt, count in counts.items() if ceiling - 10 <= count < ceiling]
    # A list in several orders has one length, and so counts once.
    lengths = {len(prompt) for prompt in piled}
    is_a_pile = len(lengths) >= _FEWEST_AT_CEILING and len(piled) > len(just_below)
    if ceiling < _SMALLEST_CONTEXT or not is_a_pile:
        return []
    lengths_differ = max(lengths) > 1.1 * min(lengths)
    return piled if lengths_differ else []
