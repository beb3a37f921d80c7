"""Run by a real install: writes files with its libraries, and scans them with envdoctor.pyz.

python label_files.py BUNDLE
"""

import contextlib
import io
import json
import os
import subprocess
import sys
from importlib.util import find_spec

import numpy
from PIL import Image


def scan(*words):
    """Run the command in this process, which is many times faster than a new one."""
    from envdoctor import cli

    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = cli.main(["labels", "--classes", "19", *words])
    return code, out.getvalue() + err.getvalue()


def found(*words):
    code, text = scan("--json", *words)
    assert code < 2, text
    return {
        str(bad["value"]): (bad["count"], [tuple(place.values()) for place in bad["places"]])
        for bad in json.loads(text)["bad_values"]
    }


def refused(path, words):
    code, text = scan(path)
    assert code == 2, text
    assert words in text, text


def through_the_bundle(path):
    words = [sys.executable, sys.argv[1], "labels", path, "--classes", "19"]
    ran = subprocess.run(words, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (1, ""), ran.stderr
    assert "33 (x" in ran.stdout


def masks():
    pixels = numpy.zeros((21, 35), "u1")
    pixels[10:], pixels[12, 30:33], pixels[20, 34] = 18, 33, 255
    grey = Image.fromarray(pixels)
    palette = grey.copy()
    palette.putpalette([255 - n // 3 for n in range(768)])
    images = {mode + ".png": grey.convert(mode) for mode in ("L", "LA", "RGB", "RGBA")}
    images.update({"I.tif": grey.convert("I"), "F.tif": grey.convert("F"), "P.png": palette})
    images["16.PNG"] = Image.fromarray(pixels.astype("u2"))
    os.mkdir("masks")
    for name, image in images.items():
        path = f"masks/{name}"
        image.save(path)
        assert found(path, "--ignore-index", "255") == {"33": (3, [(path, 12, "row", 30)])}, name
    grey.save("masks/photo.jpg")
    assert found("masks")["255"] == (8, [(f"masks/{n}", 20, "row", 34) for n in sorted(images)])
    through_the_bundle("masks")

    blank = Image.new("L", grey.size)
    blank.save("pages.tif", save_all=True, append_images=[grey.copy()])
    assert found("pages.tif")["33"][0] == 3
    large = Image.new("RGB", (1000, 700))
    large.putpixel((5, 699), (33, 33, 33))
    for image in (large, large.convert("L")):
        image.save("large.png")
        assert found("large.png") == {"33": (1, [("large.png", 699, "row", 5)])}
    grey.convert("1").save("bits.png")
    assert scan("bits.png", "--classes", "2")[0] == 0
    colours = Image.new("RGB", (4, 4))
    colours.putpixel((3, 1), (128, 0, 64))
    colours.save("colours.png")
    assert found("colours.png")["[128, 0, 64]"] == (1, [("colours.png", 1, "row", 3)])
    assert "map each colour to its class" in scan("colours.png")[1]

    random = numpy.random.RandomState(0)
    Image.fromarray(random.randint(0, 256, (99, 99, 3), "u1")).save("photo.png")
    refused("photo.png", "looks like a photograph")
    with open("photo.png", "rb") as whole, open("cut.png", "wb") as cut:
        cut.write(whole.read(500))
    refused("cut.png", "cut.png cannot be decoded")
    with open("photo.png", "rb") as whole, open("hollow.png", "wb") as hollow:
        content = whole.read()
        hollow.write(content[:33] + content[-12:])  # The header and the end, without any pixels.
    refused("hollow.png", "hollow.png cannot be decoded")


def random_masks():
    """Masks of one strip and of several are judged as their arrays are, which are counted whole."""
    random = numpy.random.RandomState(0)
    for _ in range(40):
        ignored = random.choice([255, 19, 18, 0, -100])
        values = random.choice([0, 1, 7, 18, 19, 255, ignored % 256], random.randint(1, 5))
        pixels = values.astype("u1").repeat(random.choice([1, 300]))[:, None].repeat(701, 1)
        Image.fromarray(pixels).save("random.png")
        numpy.save("random.npy", pixels[None])
        results = []
        for path in ("random.png", "random.npy"):
            report = json.loads(scan(path, "--json", "--ignore-index", str(ignored))[1])
            counts = {bad["value"]: bad["count"] for bad in report["bad_values"]}
            results.append((counts, report["labels"], report["classes_needed"]))
        assert results[0] == results[1], (values, ignored)


def random_colour_masks():
    """Each colour has Pillow's count and its first pixel, in a PNG and in a copied format."""
    random = numpy.random.RandomState(0)
    for number in range(12):
        palette = random.randint(0, 256, (random.randint(1, 9), 3), "u1")
        cells = random.randint(len(palette), size=random.randint(1, 20, 2))
        pixels = palette[cells].repeat(random.choice([1, 47]), 0).repeat(random.choice([1, 61]), 1)
        image, path = Image.fromarray(pixels), ("random.png", "random.bmp")[number % 2]
        image.save(path)
        expected = {}
        for count, colour in image.getcolors():
            row, column = numpy.argwhere((pixels == colour).all(axis=2))[0]
            expected[str(list(colour))] = (count, [(path, row, "row", column)])
        assert found(path) == expected, number


def many_bad_masks():
    """A value that first occurs after the report's room for places is used up still has its own."""
    os.mkdir("many")
    pixels = numpy.arange(20, 40, dtype="u1").reshape(4, 5)
    for number in range(320):
        if number == 300:
            pixels[2, 3] = 99
        Image.fromarray(pixels).save(f"many/{number:03}.png")
    first_five = [(f"many/{number}.png", 2, "row", 3) for number in range(300, 305)]
    assert found("many")["99"] == (20, first_five)


def advice_for_masks():
    """Valid masks are counted only in part, but their 0 and their 1 are evidence."""
    os.mkdir("set")
    Image.fromarray(numpy.arange(1, 20, dtype="u1")[None].repeat(20, 0)).save("set/a.png")
    assert "subtract 1" in scan("set")[1]
    Image.fromarray(numpy.array([[0, 1, 1]], "u1")).save("set/b.png")
    assert "subtract 1" not in scan("set")[1]
    Image.fromarray(numpy.array([[0, 255]], "u1")).save("set/a.png")
    assert "(mask > 0)" in scan("set/a.png", "--classes", "2")[1]
    assert "(mask > 0)" not in scan("set", "--classes", "2")[1]
    os.mkdir("set/images")
    Image.linear_gradient("L").save("set/images/a.png")
    assert list(found("set")) == ["255"]
    assert "these images are no masks" in scan("set/images")[1]


def arrays():
    whole = numpy.zeros((9, 400, 400), "i8")
    whole[7, 3, 4:6] = 33
    for same in (whole, whole.astype(">i2"), whole.astype("f2"), numpy.asfortranarray(whole)):
        numpy.save("a.npy", same)
        assert found("a.npy") == {"33": (2, [("a.npy", 7, "row")])}, same.dtype
    through_the_bundle("a.npy")
    numpy.save("b.npy", [0, numpy.nan])
    assert found("b.npy") == {"None": (1, [("b.npy", 1, "row")])}
    numpy.save("b.npy", ["1", "cat"])
    assert found("b.npy") == {"cat": (1, [("b.npy", 1, "row")])}
    numpy.save("b.npy", 33)
    assert found("b.npy") == {"33": (1, [("b.npy", 0, "row")])}
    numpy.save("b.npy", [])
    refused("b.npy", "there is no sample")
    numpy.save("b.npy", numpy.array([{}]))
    refused("b.npy", "is no array of numbers")
    os.truncate("a.npy", 500)
    refused("a.npy", "cut short")


def parquet():
    import pyarrow.parquet

    size = 70_000
    table = pyarrow.table(
        {
            "Label": [0] * (size - 2) + [33, None],
            "tags": [[1, -100]] * (size - 2) + [None, [2, 33]],
            "name": pyarrow.array(["1"] * (size - 1) + ["cat"]).dictionary_encode(),
            "image": [{"path": "a"}] * size,
        }
    )
    pyarrow.parquet.write_table(table, "t.parquet", row_group_size=30_000)
    before_last, last = ((1, [("t.parquet", size - back, "row")]) for back in (2, 1))
    assert found("t.parquet") == {"33": before_last, "None": last}
    assert found("t.parquet", "--column", "tags") == {"None": before_last, "33": last}
    assert found("t.parquet", "--column", "3") == {"cat": last}
    assert "holds struct" in scan("t.parquet", "--column", "image")[1]
    through_the_bundle("t.parquet")
    os.truncate("t.parquet", 500)
    refused("t.parquet", "is no Parquet file")


if __name__ == "__main__":
    sys.path[:1] = [sys.argv[1]]
    sys.path.append(os.path.join(sys.argv[1], "dependencies"))
    masks()
    random_masks()
    random_colour_masks()
    many_bad_masks()
    advice_for_masks()
    arrays()
    if find_spec("pyarrow"):
        parquet()
    else:
        open("t.parquet", "wb").close()
        refused("t.parquet", "-m pip install pyarrow")
