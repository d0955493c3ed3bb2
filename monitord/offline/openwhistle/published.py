"""The authors' figures on their own recordings, in percent. None was rerun here."""

SOURCE = "arXiv 2609.34839 and the results tables of github.com/sumbre-lab/OpenWhistle"

# Macro-F1 on the six balanced classes, and mAP.
_FROZEN = {
    "spectral": (33.52, 26.34),
    "mfcc": (44.20, 33.91),
    "spectrogram": (54.95, 47.80),
    "aves-core": (67.60, 57.39),
    "biolingual": (70.98, 66.52),
    "aves-bio": (75.13, 65.01),
    "openwhistle-old": (81.67, 75.76),
    "openwhistle": (81.40, 79.59),
}
_RECORDS = {
    "the paper's record, frozen": {"accuracy": 81.1, "map": 75.6},
    "the authors' later record, fine-tuned": {"macro_f1": 85.55, "map": 81.44},
}


def _of_task(scores: dict[str, float], task: str) -> dict[str, float]:
    return {name: score for name, score in scores.items() if (name == "map") == (task == "detection")}


def figures(task: str) -> dict[str, dict[str, float]]:
    """By representation, and then the records."""
    frozen = {name: {"macro_f1": f1, "map": mean_ap} for name, (f1, mean_ap) in _FROZEN.items()}
    return {name: _of_task(scores, task) for name, scores in (frozen | _RECORDS).items()}
