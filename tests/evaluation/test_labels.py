import pytest

from streamer.errors import TonewatchError
from streamer.evaluation.labels import Label, check_labels_fit, find_label_file, read_labels

EXPECTED = [(1.5, 3.25, "calling out"), (70, 70, "scream")]


def parse_text(directory, text):
    (path := directory / "night.txt").write_bytes(text.encode())
    return [label[:3] for label in read_labels(path)]


@pytest.mark.parametrize(
    "text",
    [
        "1.500000\t3.250000\tcalling out\n70.000000\t70.000000\tscream\n",
        "1,500000\t3,250000\tcalling out\r\n70,000000\t70,000000\tscream",
        "\ufeff1.5\t3.25\tcalling out\r70\t70\tscream\r",
        "\n1.5\t3.25\tcalling out\n \n\t\t\n70\tscream\n\n",
        "70\t\tScream \n1.5\t3.25\tCalling\u00a0 out\t\t\n",
        "1.5\t3.25\tcalling out\n\\\t200.0\t4000.0\n70\t70\tscream\n",
        "  1.5  3.25  calling out\n7E+01 70 scream\n",
        '"1,5";"3,25";"calling out"\n;;\n70;70;scream;\n',
    ],
)
def test_files_as_people_save_them_give_the_same_labels(tmp_path, text):
    assert parse_text(tmp_path, text) == EXPECTED


def test_a_name_may_be_missing_or_begin_with_a_digit(tmp_path):
    assert parse_text(tmp_path, "1\t2\t\n3\t4\t2 screams\n5\n") == [
        (1, 2, "(no name)"),
        (3, 4, "2 screams"),
        (5, 5, "(no name)"),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "start\tend\tlabel",
        "1:30\t1:35\tscream",
        "1.234,5\t1.240,5\tscream",
        "1 234.5\t1 240.5\tscream",
        "\t3.5\tscream",
        "1.5,3.5,scream",
        "12\t13.x\tscream",
        "12\tnan\tscream",
        "-1\t2\tscream",
        "1\t-2\tscream",
        "9\t8\tscream",
        "10\t\t12\tscream",
        "10\t\t\t12,5 scream",
        '"10";;"12";"scream"',
        "10\t\t12",
    ],
)
def test_an_unclear_line_is_an_error_that_names_it(tmp_path, line):
    with pytest.raises(TonewatchError, match=r"night\.txt, line 3: "):
        parse_text(tmp_path, f"1\t2\tcry\n\n{line}\n")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("encoding", "line_number"), [("cp1252", 3), ("utf-16", 1)])
def test_a_decoding_error_names_the_line(tmp_path, newline, encoding, line_number):
    path = tmp_path / "night.txt"
    path.write_text("1\t2\tcry\n\n3\t4\tcaída\n", encoding, newline=newline)
    with pytest.raises(TonewatchError, match=rf"night\.txt: line {line_number} is not UTF-8"):
        read_labels(path)


def test_a_label_may_end_slightly_after_the_recording_but_not_far_after_it():
    labels = [Label(160, 165, "cry", 1), Label(10, 12000, "scream", 2)]
    with pytest.raises(TonewatchError, match="line 2: the label ends at 12000 s, but the rec"):
        check_labels_fit(labels, "night.txt", 163)


def test_the_label_file_replaces_or_follows_the_suffix(tmp_path):
    recording = str(tmp_path / "2027.01.02.wav")
    with pytest.raises(TonewatchError, match=r"2027\.01\.02\.txt is missing"):
        find_label_file(recording)
    for name in "2027.01.02.txt", "2027.01.02.wav.txt":
        (tmp_path / name).touch()
        assert find_label_file(recording).name == name
