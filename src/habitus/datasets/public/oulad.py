"""The Open University Learning Analytics Dataset, from Kuzilek, Hlosta and Zdrahal (2017)."""

import pyarrow as pa

from habitus.datasets.public.download import Download
from habitus.datasets.public.recipe import Fingerprint, Recipe

# Dates are days from the start of a term such as 2013B, in February, or 2013J, in October.
TERM = "make_date(code_presentation[:4]::INTEGER, if(code_presentation[5] = 'B', 2, 10), 1)"
EVENTS = f"""
    WITH acts AS (
        SELECT
            id_student, code_module, code_presentation, date AS day, 'vle' AS source,
            activity_type AS action, 'site_' || id_site AS item, sum_click AS value
        FROM raw_studentVle JOIN raw_vle USING (id_site)
        UNION ALL
        SELECT
            id_student, code_module, code_presentation, date_submitted, 'assessment',
            if(is_banked = '1', 'banked', assessment_type), 'assessment_' || id_assessment, score
        FROM raw_studentAssessment JOIN raw_assessments USING (id_assessment)
        UNION ALL
        SELECT
            id_student, code_module, code_presentation, day, 'registration', action,
            code_module || '_' || code_presentation, NULL
        FROM raw_studentRegistration UNPIVOT (
            day FOR action IN (date_registration AS register, date_unregistration AS unregister)
        )
    )
    SELECT
        id_student AS user, {TERM} + day::INTEGER AS time, source, action, item,
        code_module AS category, value
    FROM acts
"""
ATTRIBUTES = "gender age_band region highest_education imd_band disability"
USERS = f"""
    SELECT
        id_student::BIGINT AS user, {", ".join(ATTRIBUTES.split())},
        final_result AS first_final_result
    FROM raw_studentInfo
    WHERE id_student::BIGINT IN (SELECT user FROM events)
    QUALIFY row_number() OVER (PARTITION BY id_student ORDER BY code_presentation, code_module) = 1
"""


def _read(download: Download) -> dict[str, pa.Table]:
    course = "code_module code_presentation"
    return download.tables(
        vle="id_site activity_type",
        assessments=f"id_assessment {course} assessment_type",
        studentInfo=f"id_student {course} {ATTRIBUTES} final_result",
        studentRegistration=f"id_student {course} date_registration date_unregistration",
        studentAssessment="id_student id_assessment date_submitted is_banked score",
        studentVle=f"id_student {course} id_site date sum_click",
    )


RECIPE = Recipe(
    read=_read,
    queries={"events": EVENTS, "users": USERS},
    expected=Fingerprint(28_780, 10_871_812, "cffd94b236077e54"),
    origin="the zip file from https://doi.org/10.24432/C5KK69",
)
