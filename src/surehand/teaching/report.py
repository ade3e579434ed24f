"""The page that says what a model was taught, how it scores, and what to label next."""

from collections.abc import Sequence

from surehand.datasets import LabelledImage
from surehand.evaluation.scores import Evaluation
from surehand.inference.segmenter import Segmenter
from surehand.teaching.course import Course
from surehand.teaching.labelled import photo_counts
from surehand.visualization.contact_sheet import labelled_thumbnail
from surehand.visualization.evaluation_page import example
from surehand.visualization.pages import Illustration, Section, save_page
from surehand.visualization.tables import Table, percent

REPORT_FILE = "report.html"
THUMBNAIL, LESSONS_SHOWN, SCORES_SHOWN = 300, 12, 4
FEW_PHOTOS = 3  # of a class


def save_report(
    course: Course, model: Segmenter, evaluation: Evaluation | None, equipment: Sequence[str]
) -> None:
    """Writes the page into the model's folder. `equipment` has a sentence on each extra."""
    names, drafted = course.class_names, course.drafted

    def thumbnails(photos: Sequence[LabelledImage]) -> list[Illustration]:
        return [
            Illustration(photo.path.stem[-30:], labelled_thumbnail(photo, names, THUMBNAIL))
            for photo in photos
        ]

    sections = [
        Section("What it learned", _classes(course, evaluation)),
        Section("What it learned from", _photos(course, len(drafted))),
    ]
    if evaluation:
        worst = sorted((s for s in evaluation.photos if s.f_by_label), key=lambda s: s.weighted_f)
        pictures = [example(s, lambda p: model.segment(p.pixels())) for s in worst[:SCORES_SHOWN]]
        sections.append(Section("Photos that it did not train on, worst first", pictures=pictures))
    if course.lessons:
        pictures = thumbnails(course.lessons[:LESSONS_SHOWN])
        sections.append(Section("A sample of the teacher's labels", pictures=pictures))
    sections.append(Section("What to label next", _advice(course, drafted), thumbnails(drafted)))
    introduction = " ".join([headline(evaluation), *equipment])
    save_page(course.work.out / REPORT_FILE, course.work.out.name, introduction, sections)


def headline(evaluation: Evaluation | None) -> str:
    if evaluation is None:
        return "No labelled photo could be spared for scoring, so the model has no score yet."
    count = len(evaluation.photos)
    return (
        f"Weighted F is {percent(evaluation.weighted_f)} of 100, on {count} labelled "
        f"photo{'s' * (count > 1)} that the model did not train on."
        + " So few give only a rough figure."
        * (count < 10)
    )


def _classes(course: Course, evaluation: Evaluation | None) -> Table:
    counts = [photo_counts(each) for each in (course.labelled, course.lessons, course.held_out)]
    scores = evaluation.as_dict()["classes"] if evaluation else {}
    rows = [
        [
            name,
            "known before" if name in course.old_names else "new",
            *(str(each[label]) for each in counts),
            percent(scores[name]["weighted_f"] if name in scores else None),
        ]
        for label, name in enumerate(course.class_names)
        if counts[0][label] or counts[2][label]
    ]
    notes = ["Weighted F compares the model's masks with the held-out labels. 100 is perfect."]
    if others := [name for name in course.old_names[1:] if name not in {row[0] for row in rows}]:
        notes.append(f"The model also keeps these classes: {', '.join(others)}.")
    header = ["Class", "", "Your photos", "The teacher's", "Held out", "Weighted F"]
    return Table("", header, rows, notes)


def _photos(course: Course, drafts: int) -> Table:
    counts = {
        "Labelled by you, and trained on": len(course.labelled),
        "Labelled by you, and held out": len(course.held_out),
        "Labelled by the teacher, and trained on": len(course.lessons),
        "Drafts for you to correct": drafts,
        "Left out, as the teacher was unsure": course.progress.doubtful,
        "Left out, as near-duplicates": course.progress.repeats,
        "Left out, as the teacher ran out of time": course.progress.unreached,
    }
    return Table("", ["Photos and frames", ""], [[k, str(n)] for k, n in counts.items() if n])


def _advice(course: Course, drafted: Sequence[LabelledImage]) -> Table:
    counts = photo_counts(course.labelled)
    notes = [
        f"{course.class_names[label]} is in only {count} of your training photos. Label more of it."
        for label, count in sorted(counts.items())
        if count < FEW_PHOTOS
    ]
    if drafted:
        notes.append(
            f"The teacher was least sure of the photos below. Open {course.work.drafts.name} in "
            "labelme and correct them, or tick the flag “checked” on one that is right. "
            "Then repeat the command."
        )
    else:
        notes.append("Add unlabelled photos or videos, and the teacher will draft labels for some.")
    return Table("", [], [], notes)
