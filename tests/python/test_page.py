"""The page of --html, in headless Chromium. FRIT_TEST_SCREENSHOTS names a folder for pictures."""

import json
import os
import re
import shutil

import onnx
import pytest
from playwright.sync_api import sync_playwright

from harness import frit, need, noise, parse, refusal, save

HOSTILE = ["</script><b>", '<!--<script>"\\ & <img src=x onerror=alert(1)>', "<!-- data -->"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    need(program, "Chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, tmp_path, request):
    """Gives the page of a command, and what its --json prints. The page may make no request."""
    page, trouble = browser.new_page(viewport={"width": 1500, "height": 950}), []
    path = tmp_path / "page.html"
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog), dialog.dismiss()))
    page.on("request", lambda sent: sent.url == path.as_uri() or trouble.append(sent))

    def run(*arguments, **options):
        report = json.loads(frit(*arguments, "--html", path, "--json", **options).stdout)
        page.goto(path.as_uri())
        return page, report["kernels"]

    yield run
    if folder := os.environ.get("FRIT_TEST_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{request.node.name}.png")
    page.close()
    assert trouble == []


def chain(folder, lengths, names=()):
    """Products with weights, each of which is a kernel."""
    model = parse(f"main (float[8, {lengths[0]}] v0) => (float[8, ?] v{len(lengths) - 1}) {{}}")
    shapes = [*zip(lengths, lengths[1:], strict=False)]
    for shape in set(shapes):
        weight = noise(*shape) / shape[0] ** 0.5
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w{shape}"))
    for i, shape in enumerate(shapes):
        name = names[i] if i < len(names) else f"layer{i}"
        node = onnx.helper.make_node("MatMul", [f"v{i}", f"w{shape}"], [f"v{i + 1}"], name)
        model.graph.node.append(node)
    return save(model, folder, "<i>model.onnx")


def code(page, tab):
    page.click(f"#tabs >> text={tab}")
    return page.text_content("#code")


def fact(page, name):
    return page.text_content(f"#facts dt:text-is('{name}') + dd")


@pytest.mark.parametrize("command", [["inspect"], ["bench", "--runs", "3", "--seconds", "0"]])
def test_names_stay_text_and_each_kernel_has_its_own_code(command, visit, tmp_path):
    page, kernels = visit(*command, chain(tmp_path, [16, 32, 64, 48], HOSTILE), "--device", "cpu")
    assert page.text_content("h1") == "<i>model.onnx"
    assert page.locator("#rows td:nth-child(3)").all_text_contents() == HOSTILE
    assert page.locator(".box text:not(.name)").first.text_content() == HOSTILE[0]
    assert page.locator("b, i, img").count() == 0
    for selector, total in (".box", 3), (".edge", 2), (".bar", 3), (".dot", 3), (".area", 1):
        assert page.locator(selector).count() == total
    assert page.locator(".roof").count() == (command[0] == "bench")
    # The results between the kernels are 8 rows of 32 and of 64 floats.
    for index, memory in enumerate(["1 KiB", "3 KiB", "2 KiB"]):
        page.locator(".box").nth(index).click()
        name = kernels[index]["name"]
        assert page.text_content("#kernel-name") == f"{index}: {name}"
        assert (fact(page, "nodes"), fact(page, "temporaries")) == (HOSTILE[index], memory)
        assert re.match(rf"contraction .*\| a\d<{16 << index} as ", code(page, "IR"))
        for tab, word in ("Source", "for ("), ("Assembly", "ret"):
            text = code(page, tab)
            assert word in text and set(re.findall(r"contraction_[\dx]+_\d+", text)) == {name}


def test_two_thousand_kernels(visit, tmp_path):
    model = chain(tmp_path, [16, 32, 24, 40] * 500 + [16])
    page, kernels = visit("bench", model, "--device", "cpu", "--runs", "3", "--seconds", "0")
    assert len(kernels) == page.locator("#rows tr").count() == page.locator(".box").count() == 2000

    page.click("th:text-is('time')")
    slowest = max(kernel["us"] for kernel in kernels)
    assert kernels[int(page.text_content("#rows td"))]["us"] == slowest
    page.click("th:text-is('#')")
    page.fill("#filter", "LAYER199")
    assert page.text_content("#matches").startswith("11 of 2000")
    page.click("#rows td:text-is('layer1990')")
    page.keyboard.press("ArrowDown")
    assert fact(page, "nodes") == "layer1991"
    box, frame = (page.locator(each).bounding_box() for each in (".box.chosen", "#graph-frame"))
    assert frame["y"] < box["y"] < frame["y"] + frame["height"]
    page.click("#facts button:text-is('1992')")
    assert fact(page, "nodes") == "layer1992" and "ret" in code(page, "Assembly")

    chart = page.locator("#timeline").bounding_box()
    x, y = chart["x"] + chart["width"] / 2, chart["y"] + 20
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 20, y)
    page.mouse.up()
    shown = page.locator(".bar title").all_text_contents()
    assert 0 < len(shown) < 1000
    page.mouse.click(x, y)
    assert any(title.startswith(page.text_content("#kernel-name")) for title in shown)
    page.mouse.dblclick(x, y)
    assert page.locator(".bar").count() == 2000


def test_a_timing_has_the_side_of_a_branch_that_ran(visit, tmp_path):
    text = """main (float[n] x) => (float[n] y) <float far = {1e9}> {
                top = ReduceMax<keepdims = 0>(x)
                huge = Greater(top, far)
                y = If(huge) <then_branch = a () => (float[n] p) { p = Softmax(x) },
                              else_branch = b () => (float[n] q) { q = Sqrt(x) }>
              }"""
    model = save(parse(text), tmp_path)
    page, kernels = visit("bench", model, "--device", "cpu", "--dim", "n=5..99", "--seconds", "0")
    assert page.locator("#rows tr").count() == len(kernels)
    page.click("#rows td:text-is('q')")
    assert "sqrt" in code(page, "IR") and "sqrt" in code(page, "Assembly")


def test_a_missing_disassembler_is_explained(visit, tmp_path):
    page, _ = visit("inspect", "demo", "--target", "x86-64-v3", env={"PATH": ""})
    assert "needs objdump" in code(page, "Assembly") and "void" in code(page, "Source")


def test_a_model_with_no_work(visit, tmp_path):
    model = save(parse("main (float[0] x) => (float[0] y) { y = Neg(x) }"), tmp_path)
    page, kernels = visit("inspect", model, "--device", "cpu")
    assert page.text_content("#summary").startswith(f"{len(kernels)} kernels")


def test_bad_usage(tmp_path):
    assert "absent" in refusal("inspect", "demo", "--html", tmp_path / "absent/page.html")
    assert "--html" in refusal("bench", "kernel", "k.cl", "--html", tmp_path / "page.html")
