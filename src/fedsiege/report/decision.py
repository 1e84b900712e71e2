"""The label holder's decision, in plain words."""

from fedsiege.analysis.statistics import SCORE_NAMES, Estimate, points
from fedsiege.assessment.decision import Assessment, Condition, Partner
from fedsiege.assessment.risks import Floor, Leak
from fedsiege.assessment.value import FEWEST_POSITIVES
from fedsiege.report.section import UNFINISHED, Card, DecisionPart
from fedsiege.tables import notices, wording

FEW_POSITIVES = 100
"""Fewer rows of a class that has under a third of them get a sentence."""
_NOT_SIMULATED = "Not run: its attacks were not simulated."
_PROVISOS: dict[Condition, str] = {
    "giveaway": "once the warning is cleared",
    "may_learn_labels": "if it may learn your labels",
}
"""The conditions that are part of the advice itself."""


def _interval(gain: Estimate) -> str:
    return f"{points(gain.mean, '+')} points ({points(gain.low, '+')} to {points(gain.high, '+')})"


def _subject(found: Assessment) -> str:
    classes, label = found.partition.classes, found.dataset.label
    text = f'The model predicts "{label}" from {found.rows:,} rows'
    counts = dict(zip(classes, found.facts.class_rows, strict=False))
    if len(counts) == 2:
        rarer = min(counts, key=lambda name: counts[name])
        text += f', of which {counts[rarer]:,} are "{rarer}"'
    elif classes:
        text += f" in {len(classes)} classes"
    else:
        text = f'The model predicts the number "{label}" from {found.rows:,} rows'
    if since := found.facts.tested_from:
        text += f". It is tested on the latest {found.partition.rows.test:,}, from {since} on"
    return f"{text}."


def _few_positives(found: Assessment) -> list[str]:
    positives = found.partners[0].value.positives
    tested = found.rows if found.dataset.folds else found.partition.rows.test
    if positives is None or positives >= max(FEWEST_POSITIVES, min(FEW_POSITIVES, tested / 3)):
        return []
    firm = "any verdict" if positives < FEWEST_POSITIVES else "a narrow interval"
    return [f"Only {positives} tested rows are of the rarer class: too few positives for {firm}."]


def _scores(found: Assessment) -> str:
    alone = f"with {' and '.join(found.own)} alone" if found.own else "by guessing"
    partners = found.partners[0].name if len(found.partners) == 1 else "all partners"
    network, boosting = found.network, found.boosting
    text = (
        f"Its {SCORE_NAMES[found.score]} is {points(network.alone.mean)}% {alone}, and "
        f"{points(network.together.mean)}% (± {points(network.together.margin)}) with {partners}. "
        f"Gradient boosting on the joined table gets {points(boosting.alone.mean)}% and "
        f"{points(boosting.together.mean)}%."
    )
    if found.errors:
        text += " Our mean absolute error is {:,.4g} and {:,.4g}.".format(*found.errors)
    return text


def reason(partner: Partner, rows: int) -> str:
    value = partner.value
    least = f"{100 * value.min_gain:g} point{'s' * (value.min_gain != 0.01)}"
    if value.doubt == "not tested":
        return "It has none of the tested rows, so nothing was measured. Ask for its recent data."
    if value.doubt:
        why = {
            "positives": "There are too few positives to tell.",
            "interval": f"These rows cannot tell a gain of {least} from none.",
            "covered rows": f"It adds under {least} in all, but may help on the rows that it has.",
            "boosting": "Our network gains nothing from it, but gradient boosting does.",
        }[value.doubt]
        return f"{why} About {value.rows_needed(rows):,} rows like these might decide it."
    if value.verdict == "hurts":
        return "The model is worse with it."
    if value.verdict == "no_gain":
        return f"The interval rules out a gain of {least} or more."
    if value.is_negligible:
        return f"It helps, but by less than the {least} that you ask for."
    text = "It helps: the whole interval of its gain lies above zero."
    if value.gain.low < value.min_gain:
        text += f" The gain may still be under {least}."
    return text


def _risk(partner: Partner, found: Assessment) -> str:
    if not (partner.risk and found.defense):
        return _NOT_SIMULATED
    risk, defense = partner.risk, found.defense.defense
    under = "With no defense" if defense == "none" else f"Under {defense}"
    text = (
        f"{under}, it can take the score to {points(risk.in_training.score)}% in training "
        f"({risk.in_training.attack}), and to {points(risk.in_use.score)}% in use "
        f"({risk.in_use.attack})."
    )
    references = {"when it is honest": risk.honest, "without it": risk.without}
    given = [f"{points(score)}% {when}" for when, score in references.items() if score is not None]
    return f"{text} These runs give {' and '.join(given)}." if given else text


def _leak(leak: Leak, found: Assessment) -> str:
    classes = len(found.partition.classes)
    measure = "an accuracy" if classes > 2 else "an AUC"
    subject = "your training labels" if classes else "which training labels lie over the mean"
    text = (
        f"From the gradients it can guess {subject} with {measure} of {points(leak.unshielded)}%. "
        f"Its own columns give it {points(leak.own_features)}%."
    )
    if leak.shielded is not None and leak.cost is not None:
        text += (
            f" Under {leak.shield} that is {points(leak.shielded)}%, and the score changes by "
            f"{points(-leak.cost, '+')} points."
        )
    return text


def _floor(floor: Floor) -> str:
    score = f"{points(floor.score)}%"
    if floor.empty:
        return f"Nothing: the floor of {floor.defense}, {score}, is no better than guessing."
    return f"Under {floor.defense}, no message of its own takes these rows under {score}."


def advice(partner: Partner, found: Assessment) -> str:
    provisos = [_PROVISOS[c] for c in partner.conditions(found.defense) if c in _PROVISOS]
    if partner.value.advice == "take it" and provisos:
        return f"take it, but only {' and '.join(provisos)}"
    return partner.value.advice


def conditions(partner: Partner, found: Assessment) -> dict[Condition, str]:
    """Each condition on a partner, in words."""
    columns = ", ".join(map(wording.giveaway_name, partner.giveaways))
    words: dict[Condition, str] = {
        "giveaway": (
            f"Warning: {columns} nearly gives the label away. If that is known only after the "
            "outcome, the gain is false: leave it out, and assess again."
        ),
        "may_learn_labels": "The recommended model does not keep your labels from it.",
        "defense": f"Train with it only under {found.defense and found.defense.defense}.",
        "monitoring": (
            f"Its worst simulated lie left you {points(partner.loss_from_a_lie)} points under the "
            "score without it, so keep checking the model against true labels."
        ),
        "not_simulated": "What it could do to the model, and learn from it, was not assessed.",
    }
    return {condition: words[condition] for condition in partner.conditions(found.defense)}


def _card(partner: Partner, found: Assessment) -> Card:
    value, leak, in_words = partner.value, partner.label_leak, conditions(partner, found)
    sentences = [in_words.pop("giveaway", ""), reason(partner, found.rows), *in_words.values()]
    gain = f"{_interval(value.gain)} on all rows"
    if partner.rows < found.rows:
        covered = _interval(value.covered) if value.covered else "too few rows to tell"
        gain += f"; {covered} on those that it has"
    facts = {
        "Coverage": f"{partner.rows:,} of {found.rows:,} rows ({partner.rows / found.rows:.0%}).",
        "Gain": f"{gain}. With gradient boosting: {_interval(value.boosting)}.",
        "Worst seen": _risk(partner, found),
    }
    if value.doubt == "not tested":
        facts["Gain"] = "Not measured."
    facts |= {"Certified": _floor(partner.floor)} if partner.floor else {}
    facts |= {"Labels": _leak(leak, found)} if leak else {}
    return Card(partner.name, advice(partner, found), " ".join(sentences).strip(), facts)


def _about_the_defense(found: Assessment) -> list[str]:
    if not (chosen := found.defense):
        return []
    text = f"Recommended defense: {chosen.defense}. Against the partners' attacks, "
    if chosen.beats_default:
        text += f"the worst case of {chosen.robust} is shown to beat audit's."
    else:
        text += f"no other is shown to beat {chosen.robust}."
    if chosen.protects_labels:
        text += f" {chosen.defense} is {chosen.robust} with your labels shielded from the partners."
    return [f"{text} The commands predict and export take this model."]


def warnings(found: Assessment) -> list[str]:
    """Those that concern the decision as a whole."""
    texts = [] if found.finished else [UNFINISHED]
    texts += _few_positives(found)
    if sum(partner.value.advice != "take it" for partner in found.partners) > 1:
        texts.append(
            "Each gain is given all the other parties. Two partners with the same information "
            "both show none, so drop one at a time, and assess again."
        )
    for party in found.own:
        for giveaway in found.facts.parties[party].giveaways:
            texts.append(
                f'Warning: "{giveaway.column}" of {party} nearly gives the label away, which '
                "leaves a partner nothing to add. If it is known only after the outcome, "
                "exclude it."
            )
    return texts


def _method(found: Assessment) -> str:
    if folds := found.dataset.folds:
        return (
            f"Intervals are 95%, from {found.seeds // folds} x {folds}-fold cross-validation. They "
            "cover the choice of rows and the chance in training, for new rows like these."
        )
    return (
        "Intervals are 95%, from resampling the test rows of one split. They cover those rows and "
        "the chance in training, but not the choice of training rows."
    )


def part(found: Assessment) -> DecisionPart:
    cards = [_card(partner, found) for partner in found.partners]
    grouped = [n for n in found.facts.notices if isinstance(n, notices.Grouped)]
    remarks = [*_about_the_defense(found), *warnings(found), *map(wording.describe, grouped)]
    return DecisionPart([_subject(found), _scores(found)], cards, remarks, _method(found))
