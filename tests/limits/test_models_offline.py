"""A model file can neither run code, nor read another file, nor take all memory or time."""

import ast
import json
import os
import pickle
import resource

import numpy as np
import onnxruntime as ort
import pytest
from onnx.helper import make_node as node

from sorter.core.errors import BadInputError
from sorter.daemon.setup import load
from sorter.inference import confinement, model_file, session
from sorter.inference.card import MAX_ABOUT_BYTES, MAX_CLASS_BYTES
from sorter.inference.model import Model, ModelFailedError
from tests.limits import models
from tests.limits.models import CARD, PAST_THE_LIMIT_MIB, PLACES, constant, outside, write
from tests.lines import ROOT

SPECTRUM = np.array(CARD["wavelengths_nm"]), np.ones(3)
ROOMY = {"room_mib": 2048}
# Far within the caps on these commands, which would else refuse what a broken limit let by.
LITTLE_MEMORY = {"lowered": {"sorter.inference.confinement:MAX_MEMORY_BYTES": 64 << 20}} | ROOMY
LITTLE_TIME = {"lowered": {"sorter.inference.confinement:MAX_STEP_S": 0.2}} | ROOMY
NO_MEMORY, NO_TIME = "more memory than the limit for models, 64 MiB", "limit of 0.2 s of CPU"


def test_canary_notices_a_reader(tmp_path, canary):
    canary(tmp_path / "secret").read_bytes()
    assert canary.opened()


@pytest.mark.parametrize("place", PLACES)
def test_tensor_in_any_place_is_read_from_a_side_file_and_from_no_other(tmp_path, canary, place):
    (folder := tmp_path / "models").mkdir()
    (folder / "own.data").write_bytes(np.full(4, 2, np.float32).tobytes())
    model = Model(write(folder / "m.onnx", **PLACES[place](outside("own.data"))))
    assert (model.judge(spectrum=SPECTRUM).value, model.side_files) == (11, ["own.data"])
    canary(tmp_path / "secret.data")
    with pytest.raises(BadInputError, match="read only from beside the model"):
        Model(write(folder / "m.onnx", **PLACES[place](outside("../secret.data"))))


@pytest.mark.parametrize(
    ("location", "words"),
    [
        ("{above}/secret.data", "read only from beside the model"),
        ("within/secret.data", "read only from beside the model"),
        ("password", "must end in .data"),
        ("out.data", "a link out of the model's folder"),
        ("across.data", "a link to another kind of file"),
        ("pipe.data", "must lie beside it"),
        ("*/_ORT_MEM_ADDR_/*", "read only from beside the model"),  # onnxruntime's own memory
    ],
)
def test_side_file_cannot_be_another_file(tmp_path, canary, location, words):
    (folder := tmp_path / "models").mkdir()
    (folder / "out.data").symlink_to(canary(tmp_path / "secret.data"))
    (folder / "across.data").symlink_to(canary(folder / "password"))
    (folder / "within").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe.data")
    with pytest.raises(BadInputError, match=words):
        Model(models.reading(folder / "m.onnx", location.format(above=tmp_path)))


@pytest.mark.parametrize("written", [models.in_two_parts, models.behind_a_wrapped_number])
def test_oddly_encoded_tensor_reads_no_file(tmp_path, canary, monkeypatch, written):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(session, "_SETTINGS", {})  # so that the reader alone stands in its way
    with pytest.raises(BadInputError, match="not a usable ONNX model"):
        Model(write(tmp_path / "m.onnx", **written(canary(tmp_path / "secret").name)))


@pytest.mark.parametrize("place", PLACES)
def test_tensor_that_the_reader_missed_would_find_no_file(tmp_path, canary, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    path = write(tmp_path / "m.onnx", **PLACES[place](outside(canary(tmp_path / "secret").name)))
    with pytest.raises(BadInputError, match="not a usable ONNX model"):
        session.open_session(path, path.read_bytes(), None)


@pytest.mark.parametrize("operator", ["EPContext", "Snpe", "StringNormalizer"])
def test_operator_that_names_a_file_is_refused(tmp_path, canary, operator):
    file = str(canary(tmp_path / "secret"))
    named = {"ep_cache_context": file, "embed_mode": 0, "locale": file}
    nodes = [node(operator, ["spectrum"], ["term"], domain="com.microsoft", **named)]
    with pytest.raises(BadInputError, match=f"operator = '{operator}'.*could open a file"):
        Model(write(tmp_path / "m.onnx", nodes))


def test_no_other_operator_of_this_onnxruntime_names_a_file():
    schemas = ort.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    words = "path", "file", "folder", "directory", "locale", "library", "module", "dlc"
    naming = {
        schema.name
        for schema in schemas
        if any(word in name.lower() for name in schema.attributes for word in words)
    }
    assert naming == set(model_file.REFUSED_OPERATORS)


def test_custom_operator_loads_no_library(tmp_path, canary):
    library = canary(tmp_path / "own.so")
    nodes = [node("PyOp", ["spectrum"], ["term"], domain="own", library=str(library))]
    with pytest.raises(BadInputError, match="not a registered function/op"):
        Model(write(tmp_path / "m.onnx", nodes))


def test_settings_in_the_metadata_are_ignored(tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_LOAD_CONFIG_FROM_MODEL", "1")
    monkeypatch.chdir(tmp_path)
    wishes = {"session_options": {"enable_profiling": 1, "intra_op_num_threads": 4}}
    model = Model(write(tmp_path / "m.onnx", metadata={"ort_config": json.dumps(wishes)}))
    assert model._session.get_session_options().intra_op_num_threads == 1
    model.close()
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_onnxruntimes_own_format_is_refused(tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    ort.InferenceSession(write(tmp_path / "m.onnx"), options, ["CPUExecutionProvider"])
    with pytest.raises(BadInputError, match="not a usable ONNX model"):
        Model((tmp_path / "m.ort").rename(tmp_path / "m.onnx"))


class Touching:
    def __init__(self, path):
        self._path = path

    def __reduce__(self):
        return open, (str(self._path), "w")


@pytest.mark.parametrize("suffix", [".onnx", ".pt", ".pkl", ".npy"])
def test_pickle_is_never_loaded(tmp_path, capped, suffix):
    (path := tmp_path / f"m{suffix}").write_bytes(pickle.dumps(Touching(tmp_path / "ran")))
    capped("predict", path, tmp_path).refused("not a usable ONNX model")
    capped("inspect", path).refused(path.name)
    assert not (tmp_path / "ran").exists()


def test_models_are_opened_in_one_place_and_only_the_daemons_child_is_unpickled():
    loaders = {"pickle", "joblib", "dill", "cloudpickle", "marshal", "shelve"}
    calls = "torch.load(", "read_pickle(", "allow_pickle=True", "register_custom_ops_library("
    calls += "InferenceSession(", "onnx.load("
    found = set()
    for path in (p for top in ("sorter", "drivers", "models") for p in (ROOT / top).rglob("*.py")):
        text = path.read_text(encoding="utf-8")
        for each in ast.walk(ast.parse(text)) if any(name in text for name in loaders) else ():
            names = [a.name for a in each.names] if isinstance(each, ast.Import) else []
            if loaders & {*names, getattr(each, "module", None)}:
                found.add(str(path.relative_to(ROOT)))
        found |= {f"{path.name}: {call}" for call in calls if call in text}
    found.remove("graphs.py: InferenceSession(")  # training tries what it has just built
    assert found == {"sorter/daemon/preflight.py", "session.py: InferenceSession("}


@pytest.fixture(scope="module")
def sound(tmp_path_factory, capped):
    """A line with a sound model, and a trace of it."""
    folder = tmp_path_factory.mktemp("l")
    write(folder / "model.onnx")
    (folder / "spectra.csv").write_text("id,400,500,600,700,1000\na,0.5,0.5,0.5,0.5,0.5\n")
    data, record = ("--data", folder / "spectra.csv"), ("--record", folder / "trace.mcap")
    done = capped("simulate", models.line(folder), *data, "--items", 2, *record)
    assert done.status == 0, done
    return folder


# {bad} is a line that names the model, and {good} one that does not.
COMMANDS = {
    "check": "check {bad}",
    "start": "run {bad} --state {state}",
    "next start": "recipe use --model {model} --line {good} --state {state}",
    "predict": "predict {model} {data}",
    "inspect": "inspect {model}",
    "foreign": "inspect {model}",
    "simulate": "simulate {good} --model {model} --data {data} --items 2",
    "replay": "replay {trace} --model {model}",
}


@pytest.fixture(params=COMMANDS)
def given(request, tmp_path, sound, capped):
    """Writes a model, and gives it to one of the commands."""

    def run(make, *arguments, **options):
        more = {"card": None} if request.param == "foreign" else {}
        paths = {
            "model": make(tmp_path / "model.onnx", *arguments, **more),
            "bad": models.line(tmp_path),
            "good": sound / "station.toml",
            "data": sound / "spectra.csv",
            "trace": sound / "trace.mcap",
            "state": tmp_path / "s",
        }
        words = COMMANDS[request.param].split()
        return capped(*(word.format(**paths) for word in words), **options)

    run.foreign = request.param == "foreign"
    return run


def test_no_command_lets_a_model_read_a_file(tmp_path, canary, given):
    given(models.reading, canary(tmp_path / "password").name).refused("must end in .data")


def test_no_command_lets_a_model_take_all_memory(given):
    done = given(models.greedy, 128, **LITTLE_MEMORY)
    if given.foreign:  # it is only reported on
        assert done.status == 0 and NO_MEMORY in done.said
    else:
        done.refused(NO_MEMORY)


def test_no_command_lets_a_model_run_for_ever(given):
    given(models.endless, **LITTLE_TIME).refused(NO_TIME)


def test_opening_a_model_is_bounded_too(tmp_path, capped):
    path = tmp_path / "m.onnx"
    capped("inspect", models.greedy(path, 128, "open"), **LITTLE_MEMORY).refused(NO_MEMORY)
    capped("inspect", models.endless(path, "open"), **LITTLE_TIME).refused(NO_TIME)
    capped("inspect", models.calling(path, 30, 2), **LITTLE_TIME).refused(NO_TIME)
    capped("inspect", models.calling(path, 0, 1)).refused("not a usable ONNX model")


def test_item_that_needs_too_much_memory_fails_alone(tmp_path):
    model, before = (
        Model(models.greedy(tmp_path / "m.onnx", PAST_THE_LIMIT_MIB, "item")),
        _data_limit(),
    )
    with pytest.raises(ModelFailedError, match="more memory than the limit"):
        model.judge(spectrum=SPECTRUM)
    model.answer_blank()
    assert _data_limit() == before


def _data_limit():
    return resource.getrlimit(resource.RLIMIT_DATA)


@pytest.mark.parametrize(
    ("card", "words"),
    [
        ({"classes": ["a", "b" * MAX_CLASS_BYTES]}, "their names may have 32,768 bytes"),
        ({"unit": "%" * MAX_ABOUT_BYTES}, "at most 1,048,576 bytes"),
        ({"scores": json.loads('{"a":' * 40 + "1" + "}" * 40)}, "deeper than the limit of 32"),
        ({"photo_px": 100_000}, "<= 1024"),
        ({"wavelengths_nm": list(range(400, 17_000))}, "<= 16384"),
    ],
)
def test_card_past_a_limit_is_refused(tmp_path, capped, card, words):
    capped("inspect", write(tmp_path / "m.onnx", card=CARD | card)).refused(words)


def test_control_process_is_not_handed_the_training_rows(tmp_path):
    rows = {"trained_on": ["0" * 16] * 10_000}
    model = Model(write(tmp_path / "m.onnx", card=CARD | rows))
    model.close()
    assert len(pickle.dumps(model)) < 10_000


class Cuda:
    """In the place of a session on a GPU. It notes what bounds it was under."""

    bounds = []

    def __init__(self, *arguments, **options):
        self._gpu = session.CUDA in arguments[2]
        self._note()
        if not self._gpu:
            raise RuntimeError("[ONNXRuntimeError] : 9 : NOT_IMPLEMENTED : only CUDA has it")
        self._real = self.real(*arguments[:2], ["CPUExecutionProvider"], **options)

    def __getattr__(self, name):
        return getattr(self._real, name)

    def get_providers(self):
        return [session.CUDA]

    def run(self, *arguments):
        self._note()
        return self._real.run(*arguments)

    def _note(self):
        self.bounds.append((self._gpu, _data_limit(), bool(confinement._steps)))


def test_gpu_runtime_is_under_no_bound_but_the_models_constants_are(tmp_path, monkeypatch):
    """CUDA reserves far more than it uses, and can compile its kernels for minutes."""
    monkeypatch.setattr(Cuda, "real", ort.InferenceSession, raising=False)
    monkeypatch.setattr(ort, "InferenceSession", Cuda)
    monkeypatch.setattr(ort, "get_available_providers", lambda: [session.CUDA])
    station = models.line(tmp_path)
    station.write_text(station.read_text() + "[inference]\ngpu = true\n")
    write(tmp_path / "model.onnx", [constant("term", 1.0)])
    load(str(station)).models["ash"].bare_ms(3)
    (on_gpu, limit, timed), *later = Cuda.bounds
    assert not on_gpu and timed and limit != _data_limit()
    assert set(later) == {(True, _data_limit(), False)}
