"""A gate's verdict as JUnit XML, which CI servers show as test results."""

from xml.etree import ElementTree

from ..results.gate import Verdict
from ..text import printable


def as_junit(verdict: Verdict) -> str:
    rows = verdict.table.to_pylist()
    counts = {"tests": str(len(rows)), "failures": str(sum(not row["passed"] for row in rows))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="gpu-eval")
    for row in rows:
        names = {"classname": row["model"] or "gpu-eval", "name": row["requirement"]}
        case = ElementTree.SubElement(
            suite, "testcase", {k: printable(v) for k, v in names.items()}
        )
        facts = [f"{key} {row[key]}" for key in ("value", "bound", "slice") if row[key] is not None]
        details = printable("; ".join(filter(None, [*facts, row["notes"]])))
        if row["passed"]:
            ElementTree.SubElement(case, "system-out").text = details
        else:
            ElementTree.SubElement(case, "failure", message=details)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "us-ascii", xml_declaration=True).decode() + "\n"
