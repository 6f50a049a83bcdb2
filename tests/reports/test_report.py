import json
import re
import subprocess
import sys

from wildtally.reports.page import Figure, Headline, Report, Section, Table, Text

PNG, JPEG = b"\x89PNG\r\n\xfb\xff", b"\xff\xd8\xff\xfe"


def report_saying(text):
    blocks = [
        Text(text=text),
        Table(caption=text, columns=[text] * 3, rows=[[text, text, f"1 ({text})"]]),
        Figure(name=text, caption=text, image=PNG),
        Figure(name=text, caption=text, image=PNG),
        Figure(name=text, caption=text, image=JPEG),
    ]
    return Report(
        title=text,
        subtitle=text,
        headlines=[Headline(label=text, value=text, detail=text)],
        sections=[Section(title=text, blocks=blocks)] * 3,
    )


def test_markup_in_names_stays_text(tmp_path):
    report_saying('"><script>{{ 7 * 7 }} Île').write(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert page.count("Île") == page.count("&#34;&gt;&lt;script&gt;{{ 7 * 7 }} Île") > 0


def test_the_page_loads_nothing(tmp_path):
    report_saying("seals").write(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert set(re.findall(r'(?:src|href)="(data:|.)', page)) == {"data:", "#"}
    assert not re.search(r"url\(|@import", page)


def test_a_report_survives_json():
    report = report_saying("seals")
    assert Report.model_validate_json(report.model_dump_json()) == report
    assert Report.model_validate(json.loads(report.model_dump_json())) == report


def test_every_figure_has_a_safe_file_name_of_its_own():
    names = list(report_saying("../Île d'Yeu").figures())
    assert len(names) == 9
    assert all(re.fullmatch(r"[a-z0-9-]+\.(png|jpeg)", name) for name in names)


def test_only_columns_of_numbers_are_aligned_as_numbers():
    rows = [["1", "−2.5% (1 to 2)", "4MSL.jpg"], ["2", "–", "5MSL.jpg"]]
    assert Table(caption="", columns=["a", "b", "c"], rows=rows).numeric_columns == {1}


def test_scoring_and_reports_need_no_heavy_library():
    code = (
        "import sys, wildtally.reports.page; from wildtally.evaluation import bootstrap, metrics;"
        "assert not {'matplotlib', 'pandas', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
