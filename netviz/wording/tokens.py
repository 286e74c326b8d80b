"""Tokens as they are shown."""

from collections.abc import Mapping, Sequence

import numpy as np

from netviz.basics.arrays import Array
from netviz.basics.messages import printable, tr
from netviz.runfile.inside import TokenLines

VOWEL, PLAIN, CAPITAL, DIGIT, OTHER = range(5)
"""The kinds of token. A plain one is a consonant or a word."""


def token_text(vocabulary: Mapping[int, str], token: int, *, alone: bool = False) -> str:
    """A token's text, or its number where that is unknown. `alone`, it has no spaces around it."""
    text = printable(vocabulary.get(token, f" {token}").replace("\n", "↵"))
    if alone:
        return text.strip() or "␣"
    return text or "·"


def token_kinds(texts: Sequence[str | None]) -> tuple[Array, dict[int, str]]:
    """A kind for each token that anyone can see for themselves, and the names of those that occur."""
    letters = all(len(text or "") == 1 for text in texts)
    names = [tr("vowel"), tr("consonant") if letters else tr("word"), tr("capital"), tr("digit"), tr("other")]

    def kind(text: str) -> int:
        if not text.isalpha():
            return DIGIT if text.isdigit() else OTHER
        if text[0].isupper():
            return CAPITAL
        return VOWEL if letters and text in "aeiou" else PLAIN

    if not any(texts):
        return np.full(len(texts), PLAIN), {}
    kinds = np.array([kind((text or "").strip()) for text in texts])
    return kinds, {number: names[number] for number in sorted(set(kinds.tolist()))}


def attended_texts(
    vocabulary: Mapping[int, str], tokens: TokenLines | None, example: int, positions: Array
) -> list[str]:
    """The texts of the tokens at these positions or, where they are not known, the positions from 1."""
    if tokens is None or positions.max() >= len(tokens.lines[example]):
        return [f"#{position + 1}" for position in positions]
    known = vocabulary if tokens.is_spelt else {}
    return [token_text(known, tokens.lines[example][position], alone=True) for position in positions]
