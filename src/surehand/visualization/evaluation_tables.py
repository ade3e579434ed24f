"""An evaluation as tables, with a plain line on each figure."""

from collections.abc import Callable, Mapping
from typing import Any

from surehand.visualization.tables import Table, percent

Scores = Mapping[str, Any]

HEADLINE = {
    "weighted_f": ("Weighted F", "tells how well the masks match the labels. 100 is perfect."),
    "pmq": ("PMQ", "tells whether the parts are found, with honest probabilities. 100 is perfect."),
    "pmq_votes": ("PMQ of votes", "is the same, on the share of samples that include each pixel."),
    "ace": (
        "ACE",
        "is the gap between how sure pixels are and how often they are right. 0 is perfect.",
    ),
    "ause": ("AUSE", "tells whether the unsure pixels are the wrong ones. 0 is perfect."),
}
SIGNALS = {
    "score": "A low score",
    "epistemic": "Epistemic variance",
    "aleatoric": "Aleatoric variance",
    "support": "Low support",
    "novelty": "Novelty",
    "doubt": "Doubt",
    "lowest_score": "The lowest score",
}
MAX_CONFUSED_CLASSES = 30


def evaluation_tables(scores: Scores) -> list[Table]:
    """From `Evaluation.as_dict()`. A table with no rows is left out."""
    makers = (_headline, _classes, _counts, _reliability, _signals, _confusion, _mask_quality)
    return [table for make in makers if (table := make(scores)).rows]


def _headline(scores: Scores) -> Table:
    off, rows = scores["dropout_off"], []
    for key, (name, _) in HEADLINE.items():
        text, change = (
            ("{:.3f}".format, "{:+.3f}".format) if key in ("ace", "ause") else (percent, _gain)
        )
        row = [name, _spread({"value": scores[key], "interval": scores["intervals"][key]}, text)]
        if off:
            row += [_spread(off[key], text), _spread(off[key]["difference"], change)]
        rows.append(row)
    notes = [" ".join(each) for each in HEADLINE.values()]
    if not off:
        return Table("Masks and their uncertainty", ["Measure", "Result"], rows, notes)
    notes.append("Where the interval of a difference holds 0, sampling has no clear effect.")
    header = ["Measure", "Sampled", "Dropout off", "Difference"]
    return Table("Masks and their uncertainty", header, rows, notes)


def _classes(scores: Scores) -> Table:
    whole = {
        "images": scores["images"],
        "parts": scores["parts"]["true"],
        "weighted_f_interval": scores["intervals"]["weighted_f"],
    }
    rows = [
        [
            name,
            str(row["images"]),
            str(row["parts"]),
            _spread({"value": row["weighted_f"], "interval": row["weighted_f_interval"]}),
            percent(row["mask_ap"]),
        ]
        for name, row in (*scores["classes"].items(), ("All", {**scores, **whole}))
    ]
    notes = ["Mask AP is COCO's average precision, over overlaps from 0.5 to 0.95. 100 is perfect."]
    if absent := scores["missing_classes"]:
        notes.append(f"No photo has a label for: {', '.join(absent)}.")
    return Table("By class", ["Class", "Photos", "Parts", "Weighted F", "Mask AP"], rows, notes)


def _counts(scores: Scores) -> Table:
    parts, grasps = scores["parts"], scores["grasps"]
    shares = [
        ("Found parts that are right", parts["right"], parts["found"], parts["precision"]),
        ("True parts that are found", parts["right"], parts["true"], parts["recall"]),
    ]
    notes = [
        "A part is right if it has the class of a true part, and an IoU of 0.5 or more with it."
    ]
    if grasps:
        shares += [
            ("Grasps that are right", grasps["right"], grasps["offered"], grasps["precision"]),
            (
                "Graspable parts with a grasp",
                grasps["covered"],
                grasps["graspable"],
                grasps["coverage"],
            ),
        ]
        notes.append("A grasp is right if its jaws close on a true part of a graspable class.")
    rows = [[name, f"{count} of {total}", _spread(share)] for name, count, total, share in shares]
    return Table("Precision and recall", ["", "Count", "%"], rows, notes)


def _reliability(scores: Scores) -> Table:
    rows = [
        [
            f"{row['from']:.2f} to {row['to']:.2f}",
            str(row["parts"]),
            percent(row["mean_score"]),
            _spread(row["right"]),
        ]
        for row in scores["score_reliability"]
    ]
    note = "A score is the chance that its part is right, so the last two columns should agree."
    return Table(
        "Reliability of scores", ["Score", "Parts", "Mean score, %", "Right, %"], rows, [note]
    )


def _signals(scores: Scores) -> Table:
    parts, signals = scores["parts"], scores["signals"]
    columns = {
        f"Wrong parts ({parts['found'] - parts['right']} of {parts['found']})": signals[
            "wrong_parts"
        ],
        f"Photos with half missed ({parts['half_missed_photos']} of {scores['images']})": signals[
            "half_missed_photos"
        ],
    }
    rows = [
        [name, *(_spread(c[key], "{:.2f}".format) if key in c else "" for c in columns.values())]
        for key, name in SIGNALS.items()
        if any(key in column for column in columns.values())
    ]
    notes = [
        "AUROC is the chance that a signal ranks a bad case above a good one. 0.5 is guessing.",
        "A photo is half missed if half of its true parts or more are not found with their class.",
        "A dash means that there was no bad case or no good one, or that the signal never varied.",
    ]
    return Table("How well each signal finds mistakes (AUROC)", ["Signal", *columns], rows, notes)


def _confusion(scores: Scores) -> Table:
    names, counts = scores["confusion"]["classes"][:-1], scores["confusion"]["counts"]
    truths, answers = [*names, "(no part)"], [*names, "(missed)"]
    if len(names) > MAX_CONFUSED_CLASSES:  # too wide to read
        cells = [
            (n, i, j) for i, row in enumerate(counts) for j, n in enumerate(row) if n and i != j
        ]
        worst = sorted(cells, reverse=True)[:MAX_CONFUSED_CLASSES]
        rows = [[truths[i], answers[j], str(n)] for n, i, j in worst]
        return Table("The commonest confusions", ["True class", "Found as", "Parts"], rows)
    rows = [[name, *(str(n or ".") for n in row)] for name, row in zip(truths, counts, strict=True)]
    note = "Each row is a true class, and each column is the class that its parts were found as."
    return Table("Confusion between classes", ["", *answers], rows if names else [], [note])


def _mask_quality(scores: Scores) -> Table:
    maps = {"Probability": scores, "Votes": scores["votes"] | {"pmq": scores["pmq_votes"]}}
    rows = [
        [
            name,
            *(percent(row[key]) for key in ("pmq", "ppmq", "qs", "ql", "fg", "bg")),
            *(str(row[key]) for key in ("tp", "fp", "fn")),
        ]
        for name, row in maps.items()
    ]
    notes = [
        "pPMQ is the quality of the matched parts alone. PMQ matches parts at almost any overlap.",
        "Ql is the probability given to the true class. Qs is the mask's quality, FG times BG.",
        "FG falls when true pixels get a low probability, and BG when others get a high one.",
    ]
    header = ["Map", "PMQ", "pPMQ", "Qs", "Ql", "FG", "BG", "Matched", "False", "Missed"]
    return Table("The components of PMQ", header, rows, notes)


def _gain(difference: float) -> str:
    return f"{100 * difference:+.1f}"


def _spread(figure: Scores, text: Callable[[float], str] = percent) -> str:
    value, (low, high) = figure["value"], figure["interval"]
    if value is None:
        return "-"
    return text(value) if low is None else f"{text(value)} ({text(low)} to {text(high)})"
