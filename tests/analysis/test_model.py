import json
import shutil

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from streamer.analysis import Analyzer
from streamer.analysis.model import Model, QuantizedTensor
from streamer.api import Alert, Listener
from streamer.bundled import get_bundled_path
from streamer.errors import TonewatchError
from tests.support.release import COMMIT, COMMIT_0_2, Release
from tests.support.servers import run_tonewatch
from tests.support.sounds import create_noise, synthesize_speech

SHIPPED = get_bundled_path("models") / "model.tflite"


def test_the_shipped_model_is_small_and_has_no_float_tensor():
    tensors = Interpreter(str(SHIPPED)).get_tensor_details()
    assert {tensor["dtype"] for tensor in tensors} == {np.int8, np.int32}
    assert SHIPPED.stat().st_size <= 2_000_000


def test_input_saturates_and_never_wraps():
    tensor = QuantizedTensor({"index": 0, "shape": [4], "quantization": (0.1, 3)})
    assert tensor.encode(np.array([-1e6, -0.26, 13.0, 1e6], np.float32)).tolist() == [
        -128,
        0,
        127,
        127,
    ]


def edit_metadata(path, change):
    metadata = json.loads(path.with_suffix(".json").read_text())
    change(metadata)
    path.with_suffix(".json").write_text(json.dumps(metadata))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda path: path.with_suffix(".json").unlink(), "model.json: No such file"),
        (lambda path: path.with_suffix(".json").write_text("[]"), "not a Tonewatch model"),
        (
            lambda path: edit_metadata(path, lambda m: m["layout"].update(stride_samples=160)),
            "other features",
        ),
        (lambda path: edit_metadata(path, lambda m: m["mfcc"]["scales"].reverse()), "damaged"),
        (
            lambda path: edit_metadata(
                path, lambda m: m["decision"]["speech"]["weights"].update(age=1)
            ),
            "has no features",
        ),
        (lambda path: edit_metadata(path, lambda m: m.update(format=4)), "another Tonewatch"),
        (lambda path: edit_metadata(path, lambda m: m["outputs"].pop()), "other features"),
        (
            lambda path: edit_metadata(
                path, lambda m: m["outputs"].append({"name": "a", "classes": ["b"]})
            ),
            "does not have the outputs",
        ),
    ],
)
def test_a_damaged_or_foreign_model_is_refused_by_name(tmp_path, damage, cause):
    for suffix in ".tflite", ".json":
        shutil.copy(SHIPPED.with_suffix(suffix), tmp_path)
    damage(path := tmp_path / "model.tflite")
    with pytest.raises(TonewatchError, match=cause) as error:
        Model.load(path)
    assert str(path) in str(error.value)


def test_outputs_are_found_by_the_names_in_the_metadata(tmp_path, model):
    def swap(metadata):
        metadata["outputs"][-2:] = metadata["outputs"][:-3:-1]

    for suffix in ".tflite", ".json":
        shutil.copy(SHIPPED.with_suffix(suffix), tmp_path)
    edit_metadata(tmp_path / "model.tflite", swap)
    usual, swapped = (Analyzer(m).feed(synthesize_speech()) for m in (model, Model.load(tmp_path)))
    assert [e.voice_steps for e in usual] == [e.voice_steps[::-1] for e in swapped]
    assert any(len(set(estimate.voice_steps)) == 2 for estimate in usual)


def test_a_format_1_model_catches_up_after_skipped_hops_hop_by_hop(release):
    older = Model.load(release.options["cwd"] / "models")
    samples = np.concatenate([create_noise(12), synthesize_speech()])
    gated, ungated = (
        Analyzer(older, use_energy_gate=is_gated).feed(samples) for is_gated in (True, False)
    )
    assert gated[38:] == ungated[38:]
    assert gated[:37] != ungated[:37]


@pytest.fixture(scope="module", params=[COMMIT, COMMIT_0_2])
def any_release(request, tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"), request.param)


def test_an_older_model_gives_the_estimates_that_its_release_gave(any_release, speech_file):
    older = any_release.options["cwd"] / "models"
    command = "analyze", speech_file, "--format", "csv", "--model", older
    expected = run_tonewatch(*command, **any_release.options).stdout
    assert ",speech," in expected
    rows = run_tonewatch(*command).stdout.splitlines()
    assert [row.rsplit(",", 2)[0] for row in rows] == expected.splitlines()  # Less scream, cough.


def test_an_older_model_still_alerts_on_calls(any_release):
    listener = Listener(model=Model.load(any_release.options["cwd"] / "models"))
    messages = (
        listener.feed(np.concatenate([create_noise(6), synthesize_speech("Help me please")] * 7))
        + listener.flush()
    )
    assert [message.cause for message in messages if isinstance(message, Alert)] == ["calling"]


def test_the_shipped_graph_gives_a_batch_the_scores_of_single_hops(model):
    samples = np.concatenate([create_noise(9), synthesize_speech(), create_noise(3)] * 2)
    analyzer = Analyzer(model)
    single = [
        item
        for hop in np.split(samples, range(0, len(samples), 5120))
        for item in analyzer.feed(hop)
    ]
    assert model.can_batch
    assert single == Analyzer(model).feed(samples)
