"""Each log's recipe, on a few made-up rows in the layout of its makers' files."""

import gzip
import zipfile
from datetime import date, datetime, timedelta

import openpyxl
import pytest

import habitus


@pytest.fixture
def load(tmp_path):
    """Writes files, whose lines may be indented, and gives each table's rows as tuples."""

    def load(name, **files):
        for stem, text in files.items():
            lines = (line.strip() for line in text.strip().splitlines())
            (tmp_path / f"{stem}.csv").write_text("\n".join(lines) + "\n")
        tables = habitus.datasets.load(name, tmp_path, check=False)
        return {n: [tuple(row.values()) for row in t.to_pylist()] for n, t in tables.items()}

    return load


def test_completejourney_is_the_benchmarks_copy():
    tables = habitus.datasets.load("completejourney")
    counts = tables["events"]["source"].value_counts().to_pylist()
    assert {c["values"]: c["counts"] for c in counts} == {
        "store": 1_469_307,
        "campaign": 6589,
        "coupon": 2102,
    }
    assert tables["users"].column_names[:2] == ["user", "age"]


@pytest.mark.parametrize("header", ["", " customer_id  date number_of_cds  dollar_value\r\n"])
def test_cdnow_with_or_without_a_header(load, tmp_path, header):
    rows = " 00010 19970301  2   20.50\r\n\r\n 00009 19980102 11  100.00\r\n"
    with zipfile.ZipFile(tmp_path / "CDNOW_master.zip", "w") as archive:
        archive.writestr("CDNOW_master.txt", header + rows)
    assert load("cdnow")["events"] == [
        (9, datetime(1998, 1, 2), "shop", "purchase", None, None, 100, 11),
        (10, datetime(1997, 3, 1), "shop", "purchase", None, None, 20.5, 2),
    ]


def test_dodge_the_mud_numbers_players_and_labels_those_seen_long_enough(load):
    plays = [("b", 0), ("b", 15), ("007", 1), ("007", 6), ("7", 20), ("", 2), (" ", 2)]
    rows = "\n".join(f'"{device}",3,{day * 86_400}' for device, day in plays)
    tables = load("dodge_the_mud", rawdata_game1=f"device,score,time\n{rows}")
    start = datetime(1970, 1, 1)
    days = [(user, (time - start).days) for user, time, *_ in tables["events"]]
    assert days == [(0, 0), (0, 15), (1, 1), (1, 6), (2, 20)]
    assert tables["labels"] == [(0, start + timedelta(5), 1), (1, start + timedelta(6), 0)]


def test_online_retail_leaves_out_rows_with_no_customer(load, tmp_path):
    header = "InvoiceNo StockCode Description Quantity InvoiceDate UnitPrice CustomerID Country"
    early, late = datetime(2011, 1, 5, 9, 30), datetime(2011, 2, 1, 17, 1)
    book = openpyxl.Workbook()
    for row in (
        header.split(),
        (100, 111, 20713, 1, early, 9, None, "Malta"),
        (101, 111, "TIN CUP ", 4, early, 1.25, 7, "Malta"),
        ("C102", 111, "CUP", -1, late, 2, 7, "Norway"),
        (103, "222B", "JUG", 2, late, 3, 8, "Norway"),
    ):
        book.active.append(row)
    book.save(tmp_path / "Online Retail.xlsx")
    assert load("online_retail") == {
        "events": [
            (7, early, "shop", "purchase", "111", None, 5),
            (7, late, "shop", "cancel", "111", None, -2),
            (8, late, "shop", "purchase", "222B", None, 6),
        ],
        "users": [(7, "Malta"), (8, "Norway")],
        "items": [("111", "TIN CUP", 1.25), ("222B", "JUG", 3)],
    }


def test_oulad_counts_days_from_each_terms_start(load):
    key = "code_module,code_presentation,id_student"
    tables = load(
        "oulad",
        vle="id_site,code_module,activity_type\n40,AAA,quiz",
        assessments="code_module,code_presentation,id_assessment,assessment_type\nAAA,2013J,9,TMA",
        studentInfo=f"""
            {key},gender,region,highest_education,imd_band,age_band,disability,final_result
            AAA,2014B,1,F,Wales,A Level,?,35-55,N,Pass
            AAA,2013J,1,F,Wales,A Level,?,0-35,N,Withdrawn
            AAA,2013J,2,M,Wales,A Level,,0-35,N,Fail""",
        studentRegistration=f"""
            {key},date_registration,date_unregistration
            "AAA","2013J","1","-30","20"
            "AAA","2013J","2","?",""
            "AAA","2014B","1","-1","?\"""",
        studentAssessment="""
            id_assessment,id_student,date_submitted,is_banked,score
            9,1,5,0,70
            9,1,6,1,?""",
        studentVle=f"{key},id_site,date,sum_click\nAAA,2014B,1,40,2,12",
    )
    assert tables["events"] == [
        (1, datetime(2013, 9, 1), "registration", "register", "AAA_2013J", "AAA", None),
        (1, datetime(2013, 10, 6), "assessment", "TMA", "assessment_9", "AAA", 70),
        (1, datetime(2013, 10, 7), "assessment", "banked", "assessment_9", "AAA", None),
        (1, datetime(2013, 10, 21), "registration", "unregister", "AAA_2013J", "AAA", None),
        (1, datetime(2014, 1, 31), "registration", "register", "AAA_2014B", "AAA", None),
        (1, datetime(2014, 2, 3), "vle", "quiz", "site_40", "AAA", 12),
    ]
    assert tables["users"] == [(1, "F", "0-35", "Wales", "A Level", None, "N", "Withdrawn")]


def test_rel_f1_labels_each_window_that_has_a_race(load):
    tables = load(
        "rel_f1",
        races=r"""
            raceId,circuitId,date,time
            1,1,"2010-01-31",\N
            2,1,"2010-02-10","13:00:00"
            3,1,"2024-03-01",\N
            4,1,"2009-12-31",\N""",
        results="""
            raceId,driverId,constructorId,grid,position,positionOrder,points,laps,statusId
            1,5,1,2,1,1,25,50,1
            2,5,1,4,,20,0,3,2
            3,6,1,1,1,1,25,50,1""",
        qualifying="raceId,driverId,constructorId,position\n2,5,1,3",
        driver_standings="raceId,driverId,points,position,wins\n4,5,8.5,7,0",
        circuits="circuitId,circuitRef\n1,ring",
        constructors="constructorId,constructorRef\n1,team",
        drivers="driverId,dob,nationality\n5,1980-02-03,Irish\n6,2000-01-01,Thai",
        status="statusId,status\n1,Finished\n2,Engine",
    )
    assert tables["events"] == [
        (5, datetime(2009, 12, 31), "standings", "stand", None, "ring", 7, None, 8.5, None, 0),
        (5, datetime(2010, 1, 31), "race", "Finished", "team", "ring", 1, 2, 25, 50, None),
        (5, datetime(2010, 2, 9, 13), "qualifying", "qualify", "team", "ring", 3, *[None] * 4),
        (5, datetime(2010, 2, 10, 13), "race", "Engine", "team", "ring", 20, 4, 0, 3, None),
    ]
    assert tables["users"] == [(5, date(1980, 2, 3), "Irish")]
    first, second = (datetime(2010, 1, day, microsecond=1000) for day in (1, 31))
    assert tables["labels"] == [
        ("driver-dnf", "test", 5, first, 0),
        ("driver-dnf", "test", 5, second, 1),
        ("driver-position", "test", 5, first, 10.5),
        ("driver-top3", "test", 5, second, 1),
    ]


def test_stackexchange_files_each_event_under_its_question(load, tmp_path):
    def at(day):
        return f"2016-01-0{day}T00:00:00.250"

    badges = f"Class,Date,Name,UserId\n3,{at(6)},Editor,2\n"
    (tmp_path / "Badges.csv.gz").write_bytes(gzip.compress(badges.encode()))
    tables = load(
        "stackexchange_travel",
        Posts=f"""
            Id,ParentId,PostTypeId,OwnerUserId,CreationDate,Title
            100000,,1,2,{at(1)},"Two
            lines"
            11,1e+05,2,3,{at(2)},
            12,,5,3,{at(2)},
            13,,1,,{at(2)},""",
        Comments=f"PostId,UserId,CreationDate\n11,2,{at(3)}\n11,-1,{at(3)}",
        Votes=f"""
            PostId,VoteTypeId,UserId,CreationDate,BountyAmount
            13,5,3,{at(4)},
            13,8,3,{at(5)},50
            13,2,,{at(5)},
            99,5,3,{at(5)},""",
        Users=f"Id,Age,CreationDate\n-1,,{at(1)}\n2,30,{at(1)}\n3,,{at(1)}\n4,20,{at(1)}",
    )
    assert [(user, time.day, *rest) for user, time, *rest in tables["events"]] == [
        (2, 1, "post", "ask", "q100000", "question", None),
        (2, 3, "comment", "comment", "q100000", "answer", None),
        (2, 6, "badge", "earn", "badge_Editor", "bronze", None),
        (3, 2, "post", "answer", "q100000", "answer", None),
        (3, 4, "vote", "favorite", "q13", "question", None),
        (3, 5, "vote", "bounty", "q13", "question", 50),
    ]
    joined = datetime.fromisoformat(at(1))
    assert tables["users"] == [(2, 30, joined), (3, None, joined)]
