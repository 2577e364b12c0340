"""Rule-based English grapheme-to-phoneme conversion for out-of-vocabulary words.

The pronunciation is only a placeholder during alignment. A noise model would absorb speech of the adjacent words.
"""

import re
import unicodedata

_RULES = """
    tion SH AH N, igh AY, tch CH, sh SH, ch CH, th TH, ph F, wh W, ng NG, ck K, qu K W, gh, c K, h HH, j JH, q K, x K S,
    ee IY, ea IY, oo UW, ou AW, ow OW, oa OW, ai EY, ay EY, oi OY, oy OY, au AO, aw AO, er ER, ir ER, ur ER,
    a AE, e EH, i IH, o AA, u AH, y IY,
    0 OW, 1 W AH N, 2 T UW, 3 TH R IY, 4 F AO R, 5 F AY V, 6 S IH K S, 7 S EH V AH N, 8 EY T, 9 N AY N
"""
_PHONES_BY_GRAPHEME = {grapheme: phones for grapheme, *phones in map(str.split, _RULES.split(","))}
_PHONES_BY_GRAPHEME |= {letter: [letter.upper()] for letter in "bdfgklmnprstvwz"}
# Sorted so that the longest grapheme matches.
_GRAPHEME_PATTERN = re.compile("|".join(sorted(_PHONES_BY_GRAPHEME, key=len, reverse=True)))


def predict_phones(word: str) -> list[str]:
    """Return approximate ARPAbet phones for the lower-case `word`. Non-Latin letters are ignored."""
    letters = re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKD", word))
    letters = re.sub(r"c(?=[eiy])", "s", letters)
    letters = re.sub(r"(?<=..[^aeiou])e(?=[sd]?$)", "", letters)  # silent e, as in "gate" and "moved"
    letters = re.sub(r"([b-df-hj-np-tv-z])\1", r"\1", letters)
    return [phone for grapheme in _GRAPHEME_PATTERN.findall(letters) for phone in _PHONES_BY_GRAPHEME[grapheme]]
