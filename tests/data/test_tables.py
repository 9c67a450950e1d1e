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
    "typed": 'file, Blond , Smiling,\n03.JPG , yes, Y,\n"01.jpg", True, -1,\n\n02.jpg, no, 0.0,',
    "pandas": ",Blond,path,Smiling\n0,1.0,01.jpg,False\n1,0.0,02.jpg,False\n2,1E+00,03.jpg,True\n",
    "numbers for names": "id,Blond,Smiling\n1,1,0\n2,0,0\n3,1,1\n",
    "full paths": CLEAN.replace("\n0", "\nC:\\Users\\me\\faces\\0"),
    "another extension": CLEAN.replace("jpg", "png"),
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
    assert "not yes or no: Note, Age" in read(SAME["remarks"]).describe()
    assert "Ignored 1 row" in read(SAME["more rows"]).describe()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (CLEAN.replace("02.jpg,0", "02.jpg,"), "Line 3 of"),
        (CLEAN.replace("02.jpg,0", "02.jpg,2"), "'2' under 'Blond'"),
        (CLEAN.replace("02.jpg,0,0", "02.jpg,0"), "'' under 'Smiling'"),
        (CLEAN.replace("\n0", "\n1,0"), "4 cells under 3 headings"),
        (CLEAN.replace("02", "22"), "no row for 1 of the 3 images: 02.jpg"),
        (CLEAN + "01.jpg,0,0\n", "Lines 2 and 5"),
        (CLEAN.replace("Smiling", "Blond"), "two columns named 'Blond'"),
        (CLEAN.partition("\n")[2], "no headings"),
        ("Blond,Smiling\n1,0\n0,0\n1,1\n", "no column of image names"),
        ("", "no attributes"),
        (b"PK\3\4 a workbook", "Save the table as CSV"),
    ],
)
def test_faults_name_their_cause(read, refusal, table, cause):
    message = refusal(read, table)
    assert cause in message and "table.csv" in message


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
