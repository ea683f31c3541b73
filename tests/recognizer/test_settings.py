import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import slr
from slr.models import SYSTEMS, find_system
from slr.settings import candidates, declared, parse_options, read_settings

SCONV, HMM = find_system("letters", "sconv"), find_system("words", "hmm")
SMALL = {"blocks": 1, "channels": 16, "stream_channels": 8, "hidden_size": 4}


@pytest.mark.parametrize(
    "text",
    [
        "learning_rate: 1e-3\nchannels: [8, 8, 4]\nmirror: false\n",
        "\ufeff#\r\n\r\nLearning Rate:  0.001\r\nCHANNELS:\r\n- 8\r\n- 8\r\n- 4\r\nMirror: No",
        '---\n{"learning-rate": "0.001", "channels": [8, 8, 4], "mirror": false}',
    ],
)
def test_a_file_as_people_type_it_gives_the_same_settings(write, text):
    expected = {"learning_rate": 0.001, "channels": (8, 8, 4), "mirror": False}
    assert candidates(SCONV, read_settings(write("a.yaml", text))) == [expected]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("My settings\ndropout: 0.1", "line 2 is not valid YAML"),
        ("dropout = 0.1", "name: value"),
        ("dropout: 0.1\nDropout: 0.2", "dropout is set twice"),
        ("dropout: 0,1", "dropout is '0,1': input should be a valid number"),
        ("dropout:", "dropout is ''"),
        ("dropout: 1.5", "less than 1"),
        ("dropout: nan", "dropout is 'nan'"),
        ("dropout: []", "0 combinations"),
        ("drop: 1", "sconv has no setting 'drop'; it has: .*dropout"),
        ("channels: [8, 8]", "needs more values"),
        ("input: video", "'photos' or 'skeletons'"),
        ("dropout: !!python/object/apply:os.getcwd []", "0 combinations"),
        (f"dense_size: {list(range(1, 30))}\nepochs: {list(range(1, 30))}", "841 combinations"),
        ("a: " + "[" * 5000, "not valid YAML"),
        ("#" * 30_000, "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_names_its_cause(write, text, cause):
    with pytest.raises(slr.SlrError, match=cause):
        candidates(SCONV, read_settings(write("a.yaml", text)))


@given(
    st.lists(st.sampled_from([*"[]{}:,-&*!?'\"\n\t #a1", "states", "streams", ": "]), max_size=12)
)
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzz.yaml"
    path.write_text("".join(pieces))
    for read in (lambda: read_settings(path), lambda: parse_options(["states=" + "".join(pieces)])):
        try:
            assert all(isinstance(each.get("states", 1), int) for each in candidates(HMM, read()))
        except slr.SlrError as error:
            assert str(error)


def test_lists_make_a_grid_and_a_list_setting_needs_a_list_of_lists():
    assert candidates(HMM, parse_options(["states=2,3", "streams=skeletal,RGB"])) == [
        {"states": states, "streams": ("skeletal", "rgb")} for states in (2, 3)
    ]
    grid = candidates(HMM, parse_options(["streams=[hands],[hands,rgb]"]))
    assert [each["streams"] for each in grid] == [("hands",), ("hands", "rgb")]
    with pytest.raises(slr.SlrError, match="name=value"):
        parse_options(["states"])


@pytest.mark.parametrize("system", SYSTEMS, ids=lambda system: system.name)
def test_the_printed_defaults_read_back(system, run_slr, write):
    given = read_settings(
        write("a.yaml", run_slr("settings", system.name, "--level", system.level).out)
    )
    assert given.pop("model") == system.name
    (read,) = candidates(system, given)
    assert read == {name: declared(system)[name].default for name in read}


def test_a_grid_search_keeps_the_model_that_validates_best(small_corpus):
    def train(rate):
        settings = SMALL | {"learning_rate": rate}
        return slr.train("sentences", small_corpus, epochs=9, settings=settings)

    searched = train([1e-9, 2e-2, 1e-8])
    assert searched.history["chosen"] == {"learning_rate": 2e-2}
    assert len(searched.history["search"]) == 3
    alone = train(2e-2)
    assert alone.history["validation_wer"] == searched.history["validation_wer"]
    assert torch.equal(*(each.network.heads[0].weight for each in (alone, searched)))


def test_options_override_the_file(small_corpus, write, run_slr, tmp_path):
    config = write("a.yaml", "model: conv-lstm\nchannels: 8\nblocks: 3\nepochs: 9\ncell: lstm1")
    options = "--config", config, "--set", "blocks=1", "--epochs", 1
    assert run_slr("train", "sentences", small_corpus, "-o", tmp_path / "m", *options).code == 0
    saved = slr.Recognizer.load(tmp_path / "m")
    sizes = [saved.network.settings[name] for name in ("channels", "blocks", "cell")]
    assert (sizes, len(saved.history["loss"])) == ([8, 1, "lstm1"], 1)
    with pytest.raises(slr.SlrError, match="trained with channels 8"):
        slr.train("sentences", small_corpus, init=tmp_path / "m", settings={"channels": 9})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"cell": ["lstm", "gru"]}, "gru"), ({"channels": 4096, "blocks": 100}, "2 GiB")],
)
def test_a_bad_combination_is_refused_before_any_training(small_corpus, settings, cause):
    with pytest.raises(slr.SlrError, match=cause):
        slr.train("sentences", small_corpus, settings=settings, progress=pytest.fail)
