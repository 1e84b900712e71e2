"""The label holder's decision, in plain words."""

from fedsiege.analysis.assessment import Assessment, Partner
from fedsiege.analysis.partners import FEWEST_POSITIVES
from fedsiege.analysis.risks import Floor, Leak
from fedsiege.analysis.statistics import SCORE_NAMES, Estimate, points
from fedsiege.data.tables import leaks
from fedsiege.report.section import Card, DecisionPart

FEW_POSITIVES = 100
"""Fewer rows of a class that has under a third of them get a sentence."""
NOTABLE_RISK = 0.01


def _interval(gain: Estimate) -> str:
    return f"{points(gain.mean, '+')} points ({points(gain.low, '+')} to {points(gain.high, '+')})"


def _subject(found: Assessment) -> str:
    facts, label = found.facts, found.dataset.label
    text = f'The model predicts "{label}" from {found.rows:,} rows'
    counts = dict(zip(facts["classes"], facts.get("class_rows", ()), strict=False))
    if len(counts) == 2:
        rarer = min(counts, key=lambda name: counts[name])
        text += f', of which {counts[rarer]:,} are "{rarer}"'
    elif facts["classes"]:
        text += f" in {len(facts['classes'])} classes"
    else:
        text = f'The model predicts the number "{label}" from {found.rows:,} rows'
    if since := facts.get("tested_from"):
        text += f". It is tested on the latest {facts['rows']['test']:,}, from {since} on"
    positives = found.partners[0].value.positives
    tested = found.rows if found.dataset.folds else facts["rows"]["test"]
    if positives is not None and positives < max(FEWEST_POSITIVES, min(FEW_POSITIVES, tested / 3)):
        firm = "any verdict" if positives < FEWEST_POSITIVES else "a narrow interval"
        text += (
            f". Only {positives} tested rows are of the rarer class: too few positives for {firm}"
        )
    return f"{text}."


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


def _reason(partner: Partner, rows: int) -> str:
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
        return "Not run: its attacks were not simulated."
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
    classes = len(found.facts["classes"])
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


def _card(partner: Partner, found: Assessment) -> Card:
    value, risk, reason = partner.value, partner.risk, _reason(partner, found.rows)
    advice: str = value.advice
    if partner.leaks:
        columns = ", ".join(map(leaks.named, partner.leaks))
        reason = (
            f"Warning: {columns} nearly gives the label away. If that is known only after the "
            f"outcome, the gain is false: leave it out, and assess again. {reason}"
        )
        advice += ", but only once the warning is cleared" * (advice == "take it")
    leak, shielded = (
        partner.label_leak,
        found.defense and found.defense.defense != found.defense.robust,
    )
    if advice == "take it" and leak and leak.matters and not shielded:
        advice += ", but only if it may learn your labels"
    if value.advice == "take it" and risk and risk.without is not None:
        loss = risk.without - min(risk.in_training.score, risk.in_use.score)
        if loss >= NOTABLE_RISK:
            reason += (
                f" Its worst simulated lie left you {points(loss)} points under the score without "
                "it, so "
                "keep checking the model against true labels."
            )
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
    return Card(partner.name, advice, reason, facts)


def _remarks(found: Assessment) -> list[str]:
    remarks = []
    if chosen := found.defense:
        text = f"Recommended defense: {chosen.defense}. Against the partners' attacks, "
        if chosen.beats_default:
            text += f"the worst case of {chosen.robust} is shown to beat audit's."
        else:
            text += f"no other is shown to beat {chosen.robust}."
        if chosen.defense != chosen.robust:
            text += " In these runs, shielding your labels cost less than a partner added."
        remarks.append(
            text + " To predict with it, name it with --defense." * (chosen.defense != "audit")
        )
    if sum(partner.value.advice != "take it" for partner in found.partners) > 1:
        remarks.append(
            "Each gain is given all the other parties. Two partners with the same information "
            "both show none, so drop one at a time, and assess again."
        )
    for party in found.own:
        for column in found.facts.get("leaks", {}).get(party, ()):
            remarks.append(
                f'Warning: "{column}" of {party} nearly gives the label away, which leaves a '
                "partner nothing to add. If it is known only after the outcome, exclude it."
            )
    return remarks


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
    return DecisionPart([_subject(found), _scores(found)], cards, _remarks(found), _method(found))
