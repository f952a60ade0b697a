"""The encoder of a job, and what `--encoder auto` picks."""

from __future__ import annotations

import unicodedata
from collections import Counter
from pathlib import Path

import pandas as pd

from em_dagster.config.encoders import Embedding
from em_dagster.encoders.devices import allows_int8
from em_dagster.encoders.llm2vec import RECIPE_FILE, DecoderEncoder
from em_dagster.encoders.loading import Encoder
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.encoders.quantised import QuantisedEncoder
from em_dagster.encoders.selection import sampled

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CROSS_SCRIPT = "sentence-transformers/LaBSE"  # three times slower, and much better at names across scripts
QUANTISED = (ENGLISH, MULTILINGUAL, CROSS_SCRIPT)  # the models whose vectors are known to survive int8
SCRIPT_GAP = 0.4  # the sides differ in script if this share of their texts would have to change script to agree
ACCENTED = 0.2  # English texts have a letter outside ASCII less often than this, foreign names included
FOREIGN_SHARE = 0.02  # the share of texts in another language or script that an English source may have
# The language of unaccented text shows in its stop words.
ENGLISH_WORDS = r"\b(?:of|the|and|for|with|in)\b"
FOREIGN_WORDS = r"\b(?:und|der|das|mit|von|de|du|la|le|les|des|pour|avec|het|een|voor|los|las|del|para|con|di|da)\b"


def open_encoder(spec: Embedding, *corpora: pd.DataFrame) -> Encoder:
    """Return the encoder that `spec` names, for inference. The two corpora are needed only for `auto`."""
    encoder = open_trainable(spec, *corpora)
    if encoder.name in QUANTISED and not spec.llm2vec and not Path(encoder.name).is_dir() and allows_int8():
        return QuantisedEncoder(encoder.name, spec.max_tokens)
    return encoder


def open_trainable(spec: Embedding, *corpora: pd.DataFrame) -> BiEncoder | DecoderEncoder:
    """Return the encoder that `spec` names, on PyTorch."""
    if Path(spec.encoder, RECIPE_FILE).is_file():
        return DecoderEncoder(spec.encoder, None, spec.max_tokens)
    if spec.llm2vec:
        return DecoderEncoder(spec.encoder, spec.llm2vec, spec.max_tokens)
    return BiEncoder(choose_encoder(*corpora) if spec.encoder == "auto" else spec.encoder, spec.max_tokens)


def choose_encoder(left: pd.DataFrame, right: pd.DataFrame) -> str:
    """Return the name of the pretrained model that suits the scripts and languages of the two corpora."""
    if scripts_differ(left["text"], right["text"]):
        return CROSS_SCRIPT
    english = all(
        side["foreign"].mean() < FOREIGN_SHARE and _is_english(sampled(side["text"])) for side in (left, right)
    )
    return ENGLISH if english else MULTILINGUAL


def scripts_differ(left: pd.Series, right: pd.Series) -> bool:
    """Whether the two sides' texts are largely in different scripts, such as Latin and Han."""
    a, b = (sampled(texts).map(_script).value_counts(normalize=True) for texts in (left, right))
    return bool(len(a) and len(b) and a.sub(b, fill_value=0).abs().sum() / 2 >= SCRIPT_GAP)


def _script(text: str) -> str:
    """Return a text's main script. Any other outranks Latin, since codes and brands are Latin everywhere."""
    if text.isascii():
        return "LATIN"
    scripts = Counter(unicodedata.name(char, "LATIN").split()[0] for char in text if char > "\u036f" and char.isalpha())
    del scripts["LATIN"]
    return scripts.most_common(1)[0][0] if scripts else "LATIN"


def _is_english(texts: pd.Series) -> bool:
    english, foreign = (texts.str.contains(words).mean() for words in (ENGLISH_WORDS, FOREIGN_WORDS))
    accented = texts.str.contains(r"[^\W\x00-\x7f]").mean()
    return bool(
        foreign <= english + FOREIGN_SHARE
        and accented < ACCENTED
        and (texts.map(_script) != "LATIN").mean() < FOREIGN_SHARE
    )
