"""How a run is going, in plain words."""

from typing import NamedTuple

from gsgan_keras.evaluation.scores import SCORES
from gsgan_keras.reporting.diversity import COLLAPSED_BELOW, warning
from gsgan_keras.reporting.records import Recorded

COPYING_BELOW = 0.5
_GAIN, _LOSS = 0.05, 0.3  # Shares of a score that are more than its noise.


class Verdict(NamedTuple):
    word: str
    advice: str
    is_bad: bool = False


def _standing(run: Recorded) -> list[tuple[int, float]]:
    """The steps and values of the score that has followed the run most closely, with lower as better."""
    records = max(map(run.scores, run.protocols()), key=len, default=[])
    name = next((name for name in SCORES if records and name in records[0]), None)
    if name is None:
        return []
    sign = 1 if SCORES[name].lower_is_better else -1
    return [(record["step"], sign * record[name]) for record in records if name in record]


def verdict(run: Recorded) -> Verdict:
    scores, sheet = _standing(run), run.samples[-1] if run.samples else {}
    best_step, best = min(scores, key=lambda pair: pair[1], default=(None, 0.0))
    worse = len(scores) > 3 and all(value - best > _LOSS * abs(best) for _, value in scores[-2:])
    was_diverse = any(each["diversity"] >= COLLAPSED_BELOW for each in run.samples)
    if worse or (was_diverse and sheet["diversity"] < COLLAPSED_BELOW):
        where = f"`checkpoint={best_step}`" if scores else "`checkpoint=STEP` and the step of the best sheet"
        what = "The pictures have been getting worse" if worse else "The samples have become much alike"
        return Verdict(
            "Collapsing",
            f"{what}. Stop the run, and draw from it with {where}. More images would help.",
            True,
        )
    if sheet.get("diversity", 1) < COLLAPSED_BELOW:  # It has never been diverse.
        alike = warning(sheet["step"], sheet["diversity"])
        return Verdict("Too early to tell" if len(run.samples) < 4 else "Collapsing", alike, True)
    if sheet.get("nearest", 1) < COPYING_BELOW:
        return Verdict(
            "Copying",
            f"Samples are only {sheet['nearest']:.0%} as far from the nearest real image as real ones are from each "
            "other. Don't take them for new pictures. Add images, or draw from an earlier sheet: `checkpoint=STEP`.",
            True,
        )
    if len(scores) < 4:
        return Verdict("Too early to tell", "The run has fewer than four scores. Judge it by its sheets.")
    earlier = min((value for step, value in scores if step <= scores[-1][0] * 2 / 3), default=scores[0][1])
    if earlier - best > _GAIN * abs(earlier):
        return Verdict(
            "Improving",
            "The score still got better in the last third of the run. It would gain from more `minutes`.",
        )
    return Verdict(
        "Levelled off",
        "The score gained little in the last third of the run. If the sheets still improve, give it more "
        "`minutes`. If not, add images, or start anew with a larger `width`.",
    )
