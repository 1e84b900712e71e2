"""Puts a defense's evidence about a party into words."""

from fedsiege.store.outcomes import Evidence

_WORDS = {
    "changed_in_training": "its embeddings of the same rows changed in training ({value:.2f} of 1)",
    "replay_differs": "its replay of training rows did not match ({value:.2f} of 1)",
    "shifted_when_held_out": "its embeddings of held-out rows were unlike those of training rows",
    "misleads": "it points away from the labels of held-out rows (t = {value:.1f})",
    "shifted_in_use": "its embeddings in use were unlike those in the audit",
    "dissents": "in use it stopped agreeing with the other parties",
    "uninformative": "consistent, but alone it tells nothing about held-out rows (t = {value:.1f})",
    "informative": "consistent, and right on held-out rows (t = {value:.1f})",
    "too_few_rows": (
        "consistent, but {rows:,} held-out rows are too few to tell its use (t = {value:.1f})"
    ),
    "flagged": "flagged in {value:.0%} of the last epoch's batches",
}


def in_words(evidence: Evidence | str) -> str:
    if isinstance(evidence, str):
        return evidence
    return _WORDS[evidence.finding].format(value=evidence.value, rows=evidence.rows)
