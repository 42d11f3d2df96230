"""`tune inspect` shows each type with its reason."""


def test_inspect_shows_how_a_file_is_read(run_cli, blobs_csv):
    output = run_cli("inspect", blobs_csv, "--ignore", "z", "--json").json
    assert (output["rows"], output["labeled"]) == (150, 24)
    assert output["classes"] == {"ant": 8, "bee": 8, "cat": 8}
    assert output["columns"] == {"x": "number", "y": "number", "z": "ignored"}
    assert output["reasons"]["z"] == "given to --ignore"
    text = run_cli("inspect", blobs_csv, "--column-type", "Z=Category").stdout
    assert 'Label: "label" (named like a label)' in text
    assert "number    real numbers" in text
    assert "category  given to --column-type" in text


def test_an_invalid_column_type_is_rejected(run_cli, blobs_csv):
    for value, message in [("z", "COLUMN=TYPE"), ("z=numbr", "number?"), ("w=text", "no column")]:
        result = run_cli("inspect", blobs_csv, "--column-type", value)
        assert result.status == 2 and message in result.stderr


def test_a_study_keeps_its_column_types_and_its_label(run_cli, tmp_path):
    rows = [f"{index % 7},{'ab'[index % 2]}" for index in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["grade,kind", *rows]))
    run_cli("run", "t.csv", "--column-type", "grade=category", "--trials", 1)
    rows = [f"{'xy'[index % 3 == 0]},{row}" for index, row in enumerate(rows)]
    (tmp_path / "t.csv").write_text("\n".join(["rival,grade,kind", *rows]))
    data = run_cli("run", "--trials", 1, "--json").json["data"]
    assert (data["label"], data["columns"]["grade"]) == ("kind", "category")
