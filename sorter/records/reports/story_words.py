"""Words what `story.story_of` found."""

from typing import Any

from sorter.records.reports.document import Document, Section, Table, trimmed
from sorter.records.reports.wording import clock, number, percent

Story = dict[str, Any]
_EDGES = {"from": "at least", "above": "above", "below": "below", "up_to": "at most"}
_DID = {
    "left": "The jet of {exit} fired, and its confirming eye saw the item leave.",
    "fired": "The PLC fired the jet of {exit} at it; no confirming eye says that it left.",
    "passed": "The PLC fired no jet at it, so it rode to the belt end.",
    "unknown": "Where it went is not known.",
    "sent": "The PLC was given that exit, and does not say what it did.",
    "measured": "It was only measured: nothing was asked to move it.",
}


def document_of(story: Story) -> Document:
    lot, ordered_only = story["lot"], story["result"] in ("sent", "measured")
    about = [
        story["line"] and f"Line {story['line']}",
        f"lot {lot['name'] or lot['number']}" if lot else "in no lot",
        *(
            (lot["kind"] != "product" and lot["kind"], lot["supplier"], lot["variety"])
            if lot
            else ()
        ),
        f"{clock(story['seen'])} (UTC{story['seen'][23:]})",
    ]
    headlines = [
        ("Grade", story["grade"] or "none", "a reject" * story["reject"]),
        ("Exit", story["ordered" if ordered_only else "exit"] or "unknown", story["result"]),
        ("Lane", str(story["lane"]), f"tag {story['tag']}" * (story["result"] != "measured")),
    ]
    sections = [
        Section("story", "What happened", _told(story)),
        Section("evidence", "Pictures and spectra", [story["evidence"]["why"], _held(story)]),
        _rules(story), _outputs(story), _readings(story), _around(story), _identities(story),
    ]  # fmt: skip
    subtitle = " · ".join(filter(None, about))
    return Document(f"Item {story['item']}", subtitle, story["notes"], headlines, sections)


def _told(story: Story) -> list[str]:
    length = f", and was {story['length_mm']:.1f} mm long" if story["length_mm"] else ""
    how = "It was measured" if story["result"] == "measured" else "It passed the eye"
    source = f" from the file {story['source']}" * bool(story["source"])
    told = [f"{how}{source} at {clock(story['seen'])}{length}."] * bool(story["ordered"])
    for rule in story["rules"]:
        if rule["decided"]:
            gave = f"the grade “{story['grade']}”" if story["grade"] else "no grade"
            told.append(f"The rule “{rule['rule']}” gave it {gave}: {_because(rule, story)}.")
    if story["reason"]:
        told.append(f"{story['meaning']} (Reason: {story['reason']}.)")
    if (spare_ms := story["spare_ms"]) is not None:
        side = "after" if spare_ms < 0 else "before"
        told.append(f"Its verdict came {abs(spare_ms):,.1f} ms {side} its deadline.")
    ordered = f"The exit ordered was {story['ordered']}. " * bool(story["ordered"])
    told.append(ordered + _DID[story["result"]].format_map(story))
    if later := story["completed_by"]:
        did = _DID[later["result"]].format_map(later)
        told.append(
            f"After the restart the PLC reported it, recorded as item {later['item']}. {did}"
        )
    if story["completes"]:
        told.append(f"It is the same as item {story['completes']}, and counts only once.")
    return told


def _because(rule: Story, story: Story) -> str:
    output = next((each for each in story["outputs"] if each["output"] == rule["looks_at"]), None)
    what = f"the share of {rule['share_of']}" if rule["share_of"] else rule["looks_at"]
    if rule["doubt"] == "unknown":
        return f"the model {rule['looks_at']} has seen nothing like it"
    if rule["doubt"] and output:
        sure, least = percent(output["confidence"]), percent(rule["min_confidence"])
        return f"{rule['looks_at']} was only {sure} sure of {output['label']}, and must be {least}"
    if rule["label"] is not None:
        return f"the model {what} said {rule['label']}"
    if rule["value"] is None:
        return f"{what} gave nothing to judge by"
    unit = "%" if rule["share_of"] else output["unit"] if output else ""
    edges = rule["band"].items()
    # Enough digits that it does not read as lying on an edge.
    digits = next((n for n in range(4, 10) if all(_apart(rule, e, n) for _, e in edges)), 10)
    band = " and ".join(f"{_EDGES[key]} {number(edge, 10)}" for key, edge in edges)
    value = f"{number(rule['value'], digits)} {unit}".strip()
    return f"{what} was {value}{f', which is {band}' * bool(band)}"


def _apart(rule: Story, edge: float, digits: int) -> bool:
    return bool(number(rule["value"], digits) != number(edge, digits))


def _rules(story: Story) -> Section:
    rows = [
        [rule["rule"], grade, _because(rule, story), "decided" * rule["decided"]]
        for rule in story["rules"]
        for grade in [rule["grade"] or ("(fail-safe)" if rule["reason"] else "")]
    ]
    table = trimmed(Table(("<Rule", "<Grade", "<Because", "<"), rows), 3)
    return Section("rules", "Rules", ["The worst grade wins." * (len(rows) > 1), table])


def _answer(output: Story) -> str:
    if output.get("value") is not None:
        return f"{number(output['value'], 5)} {output.get('unit', '')}".strip()
    shares = output.get("shares", {}).items()
    return ", ".join(f"{name} {share:.1f}%" for name, share in shares) or output.get("label") or ""


def _outputs(story: Story) -> Section:
    rows = [
        [
            row["output"], row["target"] or "", _answer(row),
            "" if row["confidence"] is None or row["shares"] else percent(row["confidence"]),
            "" if row["raw"] is None else number(row["raw"], 5), "unknown object" * row["unknown"],
        ]
        for row in story["outputs"]
    ]  # fmt: skip
    head = "<Model", "<Predicts", "<Answer", "Confidence", "Before correction", "<"
    return Section("outputs", "Models' outputs", [trimmed(Table(head, rows), 3)])


def _figures(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {number(value, 4)}" for name, value in values.items())


def _readings(story: Story) -> Section:
    rows = [
        [e["view"], e["device"], clock(e["taken"]), str(e["frames"]), _figures(e["measures"])]
        for e in story["readings"]
    ]
    table = trimmed(
        Table(("<Station", "<Device", "<Taken", "Frames or spectra", "<Measures"), rows), 4
    )
    lacking = [f"It was judged without {row['view']}. {row['meaning']}" for row in story["lacking"]]
    process = f"Process inputs: {_figures(story['process'])}." * bool(story["process"])
    return Section("readings", "Readings", [table, *lacking, process])


def _held(story: Story) -> str:
    found = story["evidence"]
    held = [f"{e['view']}: {e['width_px']} x {e['height_px']} pixels" for e in found["pictures"]]
    held += [
        f"{each['view']}: {len(nm)} bands from {min(nm):.0f} to {max(nm):.0f} nm"
        for each in found["spectra"]
        for nm in [each["wavelengths_nm"]]
    ]
    return "; ".join(held)


def _around(story: Story) -> Section:
    alarms = [
        [f"{row['alarm']} {row['subject']}".strip(), row["meaning"], row["detail"]]
        for row in story["alarms"]
    ]
    labels = [
        [clock(e["time"]), e["who"], e["label"] or ("(dropped)" if e["dropped"] else "(withdrawn)")]
        for e in story["labels"]
    ]
    batch = f"Its teaching batch is labelled {story['batch_label']}." * bool(story["batch_label"])
    tried = [
        [row["product"], row["grade"] or row["reason"] or "", row["exit"], "; ".join(answers)]
        for row in story["shadow"]
        for answers in [[f"{name}: {_answer(each)}" for name, each in row["outputs"].items()]]
    ]
    tables = [
        trimmed(Table(("<Alarm", "<Meaning", "<Detail"), alarms, title="Alarms standing then"), 2),
        Table(("<Time", "<Who", "<Label"), labels, title="Labels given since"),
        Table(("<Product", "<Grade", "<Exit", "<Outputs"), tried, title="Verdicts in shadow"),
    ]
    return Section("around", "Also on record", [batch, *tables])


def _identities(story: Story) -> Section:
    rows = [["recipe", story["recipe"]["name"] or "", story["recipe"]["digest"]]]
    rows += [[f"model {e['model']}", e["file"] or "", e["digest"]] for e in story["models"]]
    return Section("recipes", "Recipe and models", [Table(("<", "<Name", "<Hash"), rows)])
