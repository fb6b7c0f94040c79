"""Adds up JUnit reports, and gives the reason for each kind of skip."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def main(reports: list[str]) -> int:
    passed = 0
    failed: list[str] = []
    skipped: Counter[str] = Counter()
    for report in map(Path, reports):
        if report.stat().st_size == 0:
            failed.append(f"{report.stem}: the test program ended abnormally")
            continue
        for case in ElementTree.parse(report).iter("testcase"):
            skip = case.find("skipped")
            if case.find("failure") is not None or case.find("error") is not None:
                failed.append(f"{case.get('classname')}.{case.get('name')}")
            elif skip is not None:
                # GoogleTest puts the file and line before the reason.
                skipped[skip.get("message", "").strip().split("\n")[-1]] += 1
            else:
                passed += 1
    print()
    for name in failed:
        print(f"FAILED {name}")
    for reason, total in skipped.most_common():
        print(f"skipped {total}: {reason}")
    print(f"{passed} passed, {len(failed)} failed, {skipped.total()} skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
