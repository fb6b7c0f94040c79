"""PNG and JPEG files as inputs of the command."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from harness import frit, parse, refusal, save

ORIENTATION = 0x0112
# Adam7's passes: the first column and row, and the steps between columns and rows.
PASSES = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2),
          (0, 1, 1, 2)]  # fmt: skip


def command(folder, contents, element, channels):
    graph = f"main ({element}[h, w, {channels}] x) => (y) {{ y = Identity(x) }}"
    (folder / "picture").write_bytes(contents)
    return "run", save(parse(graph), folder), "--device", "reference", "-i", folder / "picture"


@pytest.fixture
def read(tmp_path):
    def pixels(contents, element="uint8", channels=3):
        frit(*command(tmp_path, contents, element, channels), "-o", tmp_path / "y.npz")
        return np.load(tmp_path / "y.npz")["y"]

    return pixels


@pytest.fixture
def refused(tmp_path):
    return lambda contents, element="uint8": refusal(*command(tmp_path, contents, element, 3))


def chunk(name, data=b""):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(samples, *, interlaced=False, before=b"", after=b"", damage=lambda stream: stream):
    """A file of [height, width, channels] samples, of which Pillow cannot write every kind."""
    height, width, channels = samples.shape
    kind = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, 8 * samples.itemsize, kind, 0, 0, interlaced)
    stored = samples.astype(samples.dtype.newbyteorder(">"))
    parts = (
        [stored[y::down, x::across] for x, y, across, down in PASSES] if interlaced else [stored]
    )
    rows = b"".join(b"\0" + row.tobytes() for part in parts if part.size for row in part)
    data = chunk(b"IDAT", damage(zlib.compress(rows, 0)))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + before + data + after + chunk(b"IEND")


def random_samples(channels, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (9, 14, channels), dtype)


def encoded(image, kind, **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def opened(contents):
    return Image.open(io.BytesIO(contents))


PHOTO = Image.fromarray(random_samples(3)).resize((56, 40), Image.Resampling.BICUBIC)


def test_sixteen_bits_arrive_whole(read, refused):
    depth = png(np.array([[[200], [1000], [40000]]], np.uint16))
    assert read(depth, "uint16", 1).ravel().tolist() == [200, 1000, 40000]
    assert read(depth, "int32", 3)[0, 2].tolist() == [40000] * 3
    np.testing.assert_allclose(read(depth, "float", 1).ravel() * 65535, [200, 1000, 40000], 1e-6)
    assert "do not fit u8" in refused(depth) and "do not fit i16" in refused(depth, "int16")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_each_layout_of_a_png(channels, dtype, read):
    samples = random_samples(channels, dtype)
    colours = samples[..., :3] if channels > 2 else samples[..., [0, 0, 0]]
    opaque = np.full_like(samples[..., :1], np.iinfo(dtype).max)
    expected = np.dstack([colours, opaque if channels % 2 else samples[..., -1:]])
    for interlaced in False, True:
        actual = read(png(samples, interlaced=interlaced), "uint16", 4)
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("1", "png", {}),
        ("P", "png", {"transparency": 0}),
        ("L", "png", {"transparency": 128}),
        ("L", "jpeg", {}),
        ("RGB", "jpeg", {}),
        ("RGB", "jpeg", {"progressive": True, "subsampling": 0}),
        ("CMYK", "jpeg", {}),
    ],
)
def test_other_kinds_match_pillow(mode, kind, options, read):
    contents = encoded(PHOTO.convert(mode), kind, **options)
    for channels, target in (1, "L"), (4, "RGBA"):
        expected = np.atleast_3d(opened(contents).convert("RGBA").convert(target))
        np.testing.assert_allclose(read(contents, "int32", channels), expected, atol=1)


@pytest.mark.parametrize("kind", ["jpeg", "png"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_picture_is_turned_upright(orientation, kind, read):
    exif = Image.Exif()
    exif[ORIENTATION], exif.endian = orientation, "<>"[orientation % 2]
    contents = encoded(PHOTO, kind, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(opened(contents)))
    assert expected.shape == ((56, 40, 3) if 5 <= orientation <= 8 else (40, 56, 3))
    np.testing.assert_allclose(read(contents, "int32"), expected, atol=1)


def flipped(contents, at):
    changed = bytearray(contents)
    changed[at] ^= 4
    return bytes(changed)


def test_a_flipped_bit_in_a_png_is_an_error(refused):
    samples = random_samples(3)
    contents = png(samples, before=chunk(b"tEXt", b"a\0b"))
    for name in b"IHDR", b"tEXt", b"IDAT", b"IEND":
        assert "cannot decode" in refused(flipped(contents, contents.index(name) + 6))
    # Here the chunk's own checksum is right, and only that of the compressed stream tells.
    assert "data check" in refused(png(samples, damage=lambda stream: flipped(stream, 100)))


@pytest.mark.parametrize("kind", ["jpeg", "png"])
def test_a_file_that_is_cut_short_is_an_error(kind, refused):
    contents = encoded(PHOTO, kind)
    for size in 10, len(contents) * 3 // 4, len(contents) - 2:
        assert "cut short" in refused(contents[:size])


def test_a_jpeg_with_a_gap_is_an_error(refused):
    contents = encoded(PHOTO, "jpeg")
    assert "premature end" in refused(contents[:-200] + contents[-2:])


def test_faults_that_leave_the_samples_whole_are_let_pass(read):
    samples = random_samples(3)
    profile = chunk(b"iCCP", b"sRGB\0\0" + zlib.compress(b"no profile"))
    np.testing.assert_array_equal(read(png(samples, before=profile) + b"more"), samples)
    contents = encoded(PHOTO, "jpeg", exif=b"Exif\0\0MM\0*\xff\xff\xff\xff")
    padded = contents[:-2] + bytes(64) + contents[-2:]
    np.testing.assert_array_equal(read(padded), read(encoded(PHOTO, "jpeg")))


def test_the_limits(refused):
    small = png(random_samples(3))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 2**31 - 1, 2**31 - 1, 16, 6, 0, 0, 0))
    assert "limit of 2^28 pixels" in refused(small[:8] + header + small[8 + len(header) :])
    photo = encoded(PHOTO, "jpeg")
    huge = photo.replace(struct.pack(">HH", 40, 56), struct.pack(">HH", 60000, 60000), 1)
    assert "60000x60000, past the limit" in refused(huge)
    # The first scan, over again. Without its last bits left for later, that is a valid progression.
    scans = encoded(PHOTO.convert("L"), "jpeg", progressive=True)
    start = scans.index(b"\xff\xda")
    first = bytearray(scans[start : scans.index(b"\xff\xc4", start)])
    first[9] = 0
    assert "limit of 500 scans" in refused(scans[:start] + first * 501 + b"\xff\xd9")
