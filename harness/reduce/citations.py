"""Where each row of a leaderboard comes from, as BibTeX."""

import re
from functools import cache
from pathlib import Path

from oodcast.harness.spec.plan import EstimatorInfo

PAPERS = {
    "miller2021accuracy": ["source_accuracy"],
    "hendrycks2017baseline": ["ac"],
    "guillory2021predicting": ["doc", "doe"],
    "deng2021labels": ["entropy_0.1", "entropy_0.3", "fid"],
    "deng2023confidence": ["nuclear"],
    "garg2022leveraging": ["atc_mc", "atc_ne", "im"],
    "roschewitz2023distance": ["atc_dist"],
    "lu2023characterizing": ["cot", "cott"],
    "khramtsova2024source": ["cot_gap", "source_free"],
    "nannyml": ["cbpe"],
    "pouget2025suitability": ["suitability"],
    "ng2023predicting": ["invariance"],
    "khramtsova2025leveraging": ["hess_grad"],
    "tu2024softmax": ["softmax_corr"],
    "xie2024mano": ["mano"],
    "peng2024energy": ["mde"],
    "xie2023importance": ["dispersion"],
    "xie2025leveraging": ["gdscore"],
    "yu2022predicting": ["projnorm"],
    "jiang2022assessing": ["gde"],
    "baek2022agreement": ["aline_s", "aline_d"],
    "oodcast": ["witness", "witness_scratch", "recentred", "hess_grad_unit"],
}
"""The built-in estimators, by their key in references.bib."""
_KEY_OF = {name: key for key, names in PAPERS.items() for name in names}


def key_of(entry: str) -> str:
    """The key of a BibTeX entry, or nothing if the text is no entry."""
    found = re.match(r"\s*@\w+\s*\{\s*([\w:.+/-]+)\s*,", entry)
    return found[1] if found else ""


@cache
def _entries() -> dict[str, str]:
    entries = Path(__file__).with_name("references.bib").read_text("utf-8").strip().split("\n\n")
    return {key_of(entry): entry for entry in entries}


def is_built_in(info: EstimatorInfo) -> bool:
    return info.reference.partition("+")[0] in _KEY_OF


def citation_of(info: EstimatorInfo) -> str:
    """A key that references.bib has stands for the entry there."""
    key = _KEY_OF[info.reference.partition("+")[0]] if is_built_in(info) else key_of(info.citation)
    return _entries().get(key, info.citation.strip())
