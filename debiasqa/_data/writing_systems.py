"""Unicode ranges of writing systems, for the character classes of regular expressions."""

THAI = r"\u0e00-\u0e7f"
LAO = r"\u0e80-\u0eff"
TIBETAN = r"\u0f00-\u0fff"
MYANMAR = r"\u1000-\u109f"
KHMER = r"\u1780-\u17ff"
KANA = r"\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f"
HAN = r"\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
HANGUL = r"\uac00-\ud7a3"

UNSPACED = THAI + LAO + TIBETAN + MYANMAR + KHMER + KANA + HAN
"""The scripts that put no space between words."""
