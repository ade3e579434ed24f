import cv2
import numpy as np
import pytest
from media_helpers import CARD, MEDIA, shows, warnings_reach_the_test  # noqa: F401
from PIL import Image

from surehand import SurehandError, open_source
from surehand.utils.files import in_frame_order
from surehand.utils.images import image_size, photos_under, read_depth, read_image, read_pages
from surehand.visualization.picture import save_picture

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def turned_right():
    exif = Image.Exif()
    exif[274] = 6
    return exif


@pytest.mark.parametrize("name", ["a.avif", "a.JFIF", "a.webp", "a.png", "a.tif"])
def test_a_photo_stored_on_its_side_is_read_upright(tmp_path, name):
    Image.fromarray(np.rot90(CARD)).save(tmp_path / name, exif=turned_right())
    [path] = photos_under(tmp_path)
    assert shows(read_image(path), CARD) and image_size(path) == (48, 64)


@pytest.mark.parametrize("brand", [None, b"mif1"])
def test_heic_and_avif_are_told_apart_under_either_brand(tmp_path, brand):
    Image.fromarray(CARD).save(tmp_path / "card.avif")
    for source in (MEDIA / "card.heic", tmp_path / "card.avif"):
        content = source.read_bytes()
        (path := tmp_path / "photo.jpg").write_bytes(
            content[:8] + (brand or content[8:12]) + content[12:]
        )
        assert shows(read_image(path), CARD) and image_size(path) == (48, 64)


def test_a_heic_that_is_cut_short_is_named(tmp_path):
    (tmp_path / "cut.heic").write_bytes((MEDIA / "card.heic").read_bytes()[:-60])
    with pytest.raises(SurehandError, match=r"cut\.heic"):
        read_image(tmp_path / "cut.heic")


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_every_page_is_a_frame(tmp_path, suffix, caplog):
    pages = [Image.new("RGB", (8, 6), (level,) * 3) for level in (0, 100, 200)]
    path = tmp_path / f"pages.{suffix}"
    pages[0].save(path, save_all=True, append_images=pages[1:], duration=250, lossless=True)
    frames = list(open_source(path, fps=4 if suffix == "tif" else 1))
    assert [(f.rgb[0, 0, 0], f.time) for f in frames] == [(0, 0), (100, 0.25), (200, 0.5)]
    assert not read_image(path).any() and "holds 3 images" in caplog.text


def test_the_preview_inside_a_phones_jpeg_is_no_page(tmp_path):
    preview = Image.new("RGB", (8, 6))
    Image.fromarray(CARD).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[preview])
    [page] = read_pages(tmp_path / "a.jpg")
    assert shows(page.rgb, CARD)


def test_what_a_folder_passes_over_is_named(tmp_path, caplog):
    (tmp_path / "old").mkdir()
    for name in ("1.png", "old/2.png"):
        Image.fromarray(CARD).save(tmp_path / name)
    save_picture(Image.fromarray(CARD), tmp_path / "ours.png")
    for name in ("raw.dng", *(f"{n}.txt" for n in range(50))):
        (tmp_path / name).touch()
    assert [frame.name for frame in open_source(tmp_path)] == ["1.png"]
    assert all(name in caplog.text for name in ("ours.png", "old/2.png", "raw.dng", "45 more .txt"))


@pytest.mark.parametrize(
    ("suffix", "dtype", "factor"),
    [
        *(("png", "u2", factor) for factor in (1, 4, 16, 64, 256, 257)),
        *(("tif", "u2", 16), ("tif", "i4", 1), ("tif", "i4", 257), ("pgm", "u2", 16)),
        *(("tif", "f4", factor) for factor in (1 / 255, 1, 257)),
    ],
)
def test_grey_that_does_not_fill_its_type_is_read_rightly(tmp_path, suffix, dtype, factor):
    Image.fromarray((RAMP * float(factor)).astype(dtype)).save(tmp_path / f"a.{suffix}")
    assert (read_image(tmp_path / f"a.{suffix}")[..., 1] == RAMP).all()


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm"])
def test_twelve_bit_colour_is_read_rightly(tmp_path, suffix):
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), CARD[..., ::-1].astype("u2") * 16)
    assert (read_image(tmp_path / f"a.{suffix}") == CARD).all()


def test_a_dark_photo_that_was_widened_to_16_bits_stays_dark():
    assert (read_image(Image.fromarray(RAMP.astype("u2") // 8 * 257))[..., 0] == RAMP // 8).all()


@pytest.mark.parametrize("values", [RAMP / 128 - 1, RAMP / 50, RAMP * 1e6])
def test_values_in_no_usual_range_are_refused(tmp_path, values):
    Image.fromarray(values.astype("f4")).save(tmp_path / "a.tif")
    with pytest.raises(SurehandError, match=r"a\.tif has float32 values in the range"):
        read_image(tmp_path / "a.tif")


def test_a_stream_that_starts_dark_keeps_one_scale(tmp_path):
    for number, level in enumerate((160, 800, 4000, 160)):
        Image.fromarray(np.full((4, 4), level, "u2")).save(tmp_path / f"{number}.png")
    assert [frame.rgb[0, 0, 0] for frame in open_source(tmp_path)] == [10, 50, 250, 10]


def test_depth_keeps_its_values_or_is_refused(tmp_path):
    np.save(tmp_path / "d.npy", np.int32([[-1, 600], [1, 2]])[..., None])
    assert read_depth(tmp_path / "d.npy").tolist() == [[0, 600], [1, 2]]
    Image.fromarray(np.int32([[600_000]])).save(tmp_path / "d.tif")
    with pytest.raises(SurehandError, match="up to 600000"):
        read_depth(tmp_path / "d.tif")


@pytest.mark.parametrize(
    "stems",
    [
        [f"frame.{n}" for n in range(1, 13)],
        [f"cam0.{n}" for n in range(1, 13)],
        [f"cam0.{n:03}" for n in range(995, 1005)],
        [f"take-{n}e{m}" for n in (1, 2) for m in (1, 5)],
        [f"2024.05.{n}" for n in range(8, 13)],
        [str(round(99.8 + n / 40, 3)) for n in range(12)],
        [f"rgb_{1700000000.9 + n / 30:.6f}" for n in range(12)],
        [f"cam1.{n / 4}" for n in range(36, 44)],
        ["9.75", "10", "10.25", "10.5", "11"],
        ["7.5000000", "7.38000000", "7.105000000", "8.0"],  # seconds and unpadded nanoseconds
    ],
    ids=lambda stems: stems[0],
)
def test_counters_and_stamps_sort_by_their_value(tmp_path, stems):
    paths = [tmp_path / f"{stem}.png" for stem in stems]
    assert in_frame_order(sorted(paths, reverse=True)) == paths
