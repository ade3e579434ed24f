"""The page that `surehand evaluate --report` writes."""

from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw

from surehand.datasets import LabelledImage
from surehand.evaluation.scores import Evaluation, PhotoScore
from surehand.structures.observations import Observations
from surehand.visualization.contact_sheet import labelled_thumbnail
from surehand.visualization.evaluation_tables import evaluation_tables
from surehand.visualization.pages import Illustration, Section, save_page
from surehand.visualization.painting import INK, font
from surehand.visualization.picture import HEADER, PANEL, draw
from surehand.visualization.plots import reliability_diagram, score_diagram, sparsification_plot
from surehand.visualization.tables import percent

EXAMPLES = 4

Predict = Callable[[LabelledImage], Observations]


def save_report(path: Path, evaluation: Evaluation, predict: Predict, introduction: str) -> None:
    """Scores keep no maps, so the few photos that are shown are predicted again."""
    figures = evaluation.as_dict()
    plots = [
        Illustration("Reliability of scores", score_diagram(figures["score_reliability"])),
        Illustration("Reliability of pixels", reliability_diagram(evaluation.reliability)),
    ]
    if evaluation.sparsification is not None:
        plots.append(Illustration("Sparsification", sparsification_plot(evaluation.sparsification)))
    labelled = [each for each in evaluation.photos if each.f_by_label]
    unsure = [each for each in evaluation.photos if _doubt(each) > 0]
    examples = {
        "The worst photos, by weighted F": sorted(labelled, key=lambda each: each.weighted_f),
        "The most uncertain photos, by doubt": sorted(unsure, key=_doubt, reverse=True),
    }
    sections = [Section(table.title, table=table) for table in evaluation_tables(figures)]
    sections.append(Section("How well the uncertainty tracks the error", pictures=plots))
    sections += [
        Section(title, pictures=[example(each, predict) for each in scores[:EXAMPLES]])
        for title, scores in examples.items()
        if scores
    ]
    save_page(path, "Evaluation", introduction, sections)


def _doubt(score: PhotoScore) -> float:
    return score.outcome.photo_signals["doubt"]


def example(score: PhotoScore, predict: Predict) -> Illustration:
    """A photo's labels beside the prediction."""
    seen = predict(score.photo)
    truth = labelled_thumbnail(score.photo, seen.class_names, PANEL)
    picture = draw(score.photo.pixels(), seen)
    row = Image.new("RGB", (truth.width + picture.width, picture.height), "white")
    row.paste(truth, (0, HEADER))
    row.paste(picture, (truth.width, 0))
    ImageDraw.Draw(row).text((0, HEADER - 12), "Labels", INK, font(20), "ls")
    figures = f"F {percent(score.weighted_f)}, doubt {_doubt(score):.2f}"
    return Illustration(f"{score.photo.path.name}: {figures}", row)
