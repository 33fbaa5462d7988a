import json
import re
import subprocess
import sys


def test_help_and_list_do_not_import_heavy_libraries():
    for argument in ("--help", "list"):
        process = subprocess.run([sys.executable, "-X", "importtime", "-m", "leafbench", argument], capture_output=True)
        assert process.returncode == 0
        assert not re.search(rb"\| +(torch|numpy|pandas)\n", process.stderr)


# Each command line, and the name that its error must suggest.
TYPOS = {
    "run --modls vgg16": "--models",
    "run --models resnet5": "resnet50",
    "run --models timm:mobilenetv3_smal_100": "mobilenetv3_small_100",
    "run --models {model_file}:tinny": "tiny",
    "run --dataset plantdock": "plantdoc",
    "run --study comparision": "comparison",
    "run --recipe quik": "quick",
    "run --set lerning_rate=1": "learning_rate",
    "run --set schedule=cosin": "cosine",
    "run --device gpu": "cuda",
    "run --layout cvs": "csv",
    "audit --multi-label dorp": "drop",
    "audit --dataset plantvilage": "plantvillage",
    "split --dataset . --out out --columns lable=a": "label",
    "profile --models fafnet": "faf_net",
    "profile --runtime onxx": "onnx",
    "speed . --models vgg61": "vgg16",
    "evaluate . --dataset demo --device cpuu": "cpu",
    "predict . . --model resnet5": "resnet50",
    "export . --out out/model.onx": ".onnx",
    "export . --out out --format openvion": "openvino",
    "select . --runtime openvion": "openvino",
    "select . --max-latency 5": "--max-latency-ms",
}
TYPO_SCRIPT = """
import contextlib, io, json, sys
from leafbench import LeafbenchError, cli, compare

messages = []
for arguments in json.load(sys.stdin):
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        try:
            cli.main(arguments)
        except SystemExit as error:
            messages.append(f"{error.code} {stderr.getvalue()}")
try:
    compare(recipe={"epoch": 1})
except LeafbenchError as error:
    messages.append(str(error))
print(json.dumps([messages, sorted({"numpy", "pandas", "torch"} & sys.modules.keys())]))
"""


def test_typos_are_reported_before_heavy_imports(tmp_path, custom_model_file):
    commands = [[part.format(model_file=custom_model_file) for part in line.split()] for line in TYPOS]
    command = [sys.executable, "-c", TYPO_SCRIPT]
    messages, modules = json.loads(
        subprocess.check_output(command, input=json.dumps(commands), text=True, cwd=tmp_path)
    )
    for message, name in zip(messages, [*TYPOS.values(), "epochs"], strict=True):
        assert re.search(rf"(Did you mean|Possible options:.*) {re.escape(name)}\b", message), message
    assert not modules and not list(tmp_path.iterdir())
