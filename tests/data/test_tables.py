import json

import pyarrow
import pyarrow.parquet
import pytest

from gsgan_keras.data import load

CLEAN = "file,Blond,Smiling\n01.jpg,1,0\n02.jpg,0,0\n03.jpg,1,1\n"
VALUES = [[1, 0], [0, 0], [1, 1]]


@pytest.fixture
def read(tree, tmp_path):
    def load_with(table, names=("01.jpg", "02.jpg", "03.jpg"), **options):
        path = tmp_path / "table.csv"
        path.write_bytes(table.encode() if isinstance(table, str) else table)
        return load(tree(*names), attribute_file=str(path), **options)

    return load_with


SAME = {
    "clean": CLEAN,
    "Excel": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "German": "sep=;\nDatei;Blond;Smiling\n01.jpg;WAHR;0,0\n02.jpg;FALSCH;0,0\n03.jpg;WAHR;1,0\n",
    "title and total": "Faces 1,,\n,,\n" + CLEAN + "\nTotal,2,1\n",
    "units": CLEAN.replace("Smiling\n", "Smiling\n,-,-\n"),
    "typed": 'file, Blond , Smiling,\n03.JPG , yes, Y,\n"01.jpg", True, 0,\n\n02.jpg, no, 0.0,',
    "pandas": ",Blond,path,Smiling\n0,1.0,01.jpg,False\n1,0.0,02.jpg,False\n2,1E+00,03.jpg,True\n",
    "numbers for names": "id,Blond,Smiling\n1,1,0\n2,0,0\n3,1,1\n",
    "full paths": CLEAN.replace("\n0", "\nC:\\Users\\me\\faces\\0"),
    "another extension": CLEAN.replace("jpg", "png"),
    "ticks": "file,Blond,Smiling\n01.jpg,1,\n02.jpg,,\n03.jpg,1,x\n",
    "tags": "file,tags\n01.jpg,Blond\n02.jpg,\n03.jpg,Smiling|Blond\n",
    "tags with commas": 'file,tags\n01.jpg,Blond\n02.jpg,\n03.jpg,"Smiling, Blond"\n',
    "JSON lines": "".join(
        json.dumps({"file_name": f"0{i}.jpg", "Blond": bool(a), "Smiling": b}) + "\n"
        for i, (a, b) in enumerate(VALUES, 1)
    ),
    "remarks": "file,Blond,Note,Smiling,Age\n01.jpg,1,,0,31\n02.jpg,0,blurred,0,45\n03.jpg,1,,1,7\n",
    "more rows": CLEAN + "04.jpg,0,1\n01.jpg,1,0\n",
    "CelebA": "3\r\nBlond Smiling \r\n01.jpg  1 -1\r\n02.jpg -1 -1\r\n03.jpg  1  1\r\n",
}


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_table(read, form):
    data = read(SAME[form])
    assert (data.label_space.kind, data.label_space.names) == ("attributes", ("Blond", "Smiling"))
    assert data.labels.tolist() == VALUES


def test_unused_rows_and_columns_are_reported(read):
    assert "Ignored the columns Note, Age" in read(SAME["remarks"]).describe()
    assert "Ignored 2 rows" in read(SAME["more rows"]).describe()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (CLEAN.replace("02.jpg,0,0", "02.jpg,0,"), "Line 3 of"),
        (CLEAN.replace("02.jpg,0", "02.jpg,2"), "'2' under 'Blond'"),
        (CLEAN.replace("02.jpg,0,0", "02.jpg,0"), "'' under 'Smiling'"),
        (CLEAN.replace("\n0", "\n1,0"), "4 cells under 3 headings"),
        (CLEAN.replace("02", "22"), "no row for 1 of the 3 images: 02.jpg"),
        (CLEAN + "01.jpg,0,0\n", "Lines 2 and 5"),
        (CLEAN.replace("Smiling", "Blond"), "two columns named 'Blond'"),
        (CLEAN.partition("\n")[2], "no headings"),
        ("Blond,Smiling\n1,0\n0,0\n1,1\n", "no row for 2"),
        ("", "no column of image names"),
        (CLEAN.replace("02.jpg,0", "02.jpg,-1").replace("01.jpg,1", "01.jpg,0"), "'Blond' of"),
        (CLEAN.replace("Blond", "Lächeln").encode("cp1252"), "`encoding='cp1252'`"),
        (CLEAN.encode("utf-16-le"), "zero bytes"),
        (CLEAN.replace("\n0", "\n0000") + "00004.jpg,0,1\n", "numbered otherwise"),
        ("file,label\n", "The table is empty"),
        ("file,label\n01.jpg,cat\n02.jpg,#N/A\n03.jpg,dog\n", "nothing under 'label'"),
        ("file,label\n01.jpg,Cat\n02.jpg,cat\n03.jpg,dog\n", "both 'Cat' and 'cat'"),
        ("file,label\n01.jpg,cat\n02.jpg,\n03.jpg,dog\n", "nothing under 'label'"),
        ("file,kind,age\n01.jpg,cat,4\n02.jpg,cat,5\n03.jpg,dog,6\n", "`label_column`"),
        (b"PK\3\4 a workbook", "Save the table as CSV"),
    ],
)
def test_faults_name_their_cause(read, refusal, table, cause):
    message = refusal(read, table)
    assert cause in message and ("table.csv" in message or "empty" in cause)


def test_another_encoding_is_read_when_it_is_named(read, refusal):
    table = CLEAN.replace("Blond", "Niño").encode("cp1252")
    assert read(table, encoding="cp1252").label_space.names == ("Niño", "Smiling")
    assert "no `encoding='nope'`" in refusal(read, table, encoding="nope")


def test_a_column_of_classes(read, refusal):
    table = "file,Blond,kind\n01.jpg,1,10\n02.jpg,0,2.0\n03.jpg,1,10\n"
    data = read(table, label_column="kind")
    assert (data.label_space.kind, data.counts(), data.labels.tolist()) == (
        "classes",
        {"2": 1, "10": 2},
        [1, 0, 1],
    )
    assert "It has: Blond, kind" in refusal(read, table, label_column="sort")
    assert read(table.replace("kind", "Label"), labels="classes").counts() == data.counts()


RECORDS = [
    {"file_name": "x/1.png", "label": "bee", "text": "A bee"},
    {"file_name": "y/1.png", "label": "ant", "text": ""},
]


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl", "metadata.parquet", "dataset.json"])
def test_other_tools_tables_are_found(tree, zip_up, tmp_path, name):
    folder = tree("train/x/1.png", "train/y/1.png", "test/x/1.png")
    for split, records in (("train", RECORDS), ("test", [RECORDS[0] | {"label": "cat"}])):
        texts = {
            "metadata.csv": "\n".join(map(",".join, [RECORDS[0], *map(dict.values, records)])),
            "metadata.jsonl": "\n".join(map(json.dumps, records)),
            "dataset.json": json.dumps({"labels": [[each["file_name"], each["label"]] for each in records]}),
        }
        if name in texts:
            (folder / split / name).write_text(texts[name])
        else:
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), folder / split / name)
    for source in (folder, zip_up(folder, tmp_path / "x.zip", "wrapper/")):
        assert (load(source).label_space.names, load(source).labels.tolist()) == (("ant", "bee"), [1, 0])
        assert load(source, split="all").counts() == {"ant": 1, "bee": 1, "cat": 1}


def test_captions_leave_the_classes_to_the_folders(tree):
    folder = tree("a/1.png", "b/1.png")
    (folder / "metadata.csv").write_text("file_name,text\na/1.png,One\nb/1.png,Two\n")
    assert load(folder).counts() == {"a": 1, "b": 1}
    assert load(folder, label_column="text").counts() == {"One": 1, "Two": 1}


def test_parquet_shards_that_hold_their_images(tree, tmp_path):
    pngs = [path.read_bytes() for path in sorted(tree("1.png", "2.png", "3.png", root="pngs").iterdir())]
    about = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["bee", "ant"]}}}})}
    (tmp_path / "set/data").mkdir(parents=True)
    for name, png, label in zip(
        ("train-0-of-2", "train-1-of-2", "test-0-of-1"), pngs, (0, 1, 1), strict=True
    ):
        table = pyarrow.Table.from_pylist(
            [{"image": {"bytes": png, "path": None}, "label": label}], metadata=about
        )
        pyarrow.parquet.write_table(table, tmp_path / f"set/data/{name}.parquet")
    data = load(tmp_path / "set")
    assert (data.images[:, 0, 0, 0].tolist(), data.label_space.names, data.labels.tolist()) == (
        [1, 2],
        ("ant", "bee"),
        [1, 0],
    )
    assert load(tmp_path / "set/data/test-0-of-1.parquet").counts() == {"ant": 1}


def test_images_of_one_name_need_their_folders(read, refusal):
    names = ("x/a/1.jpg", "x/a/1.png", "x/b/1.jpg")
    assert read("file,P,Q\nb/1.jpg,1,1\na/1.png,0,0\n./a/1.jpg,1,0\n", names).labels.tolist() == VALUES
    assert "fits both" in refusal(read, "file,P,Q\n1.jpg,1,1\n", names)


def test_attributes_are_picked_and_grouped_by_name(read, refusal, tree):
    data = read(CLEAN, attributes=["Smiling", "Blond"], exclusive=[["Blond", "Smiling"]])
    assert data.labels.tolist() == [row[::-1] for row in VALUES]
    assert data.label_space.to_json()["exclusive"] == [["Blond", "Smiling"]]
    assert "2 attributes: Smiling (1), Blond (2)" in data.describe()
    assert "Did you mean 'Blond'" in refusal(read, CLEAN, attributes=["Blonde"])
    assert "`exclusive`" in refusal(read, CLEAN, attributes=["Blond"], exclusive=[["Blond", "Smiling"]])
    assert "at least two" in refusal(read, CLEAN, exclusive=[["Blond"]])
    assert "`attribute_file`" in refusal(load, tree(), attributes=["Blond"])
    assert "missing.csv" in refusal(load, tree(), attribute_file="missing.csv")
