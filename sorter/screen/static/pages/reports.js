// Choose a lot, a shift, a day or an item; see its main figures; download its report.

import { download, get } from "../api.js";
import { button, toast } from "../controls.js";
import { fill, h } from "../dom.js";
import { icon } from "../icons.js";
import { exitMark, exitName, itemDetail, lookOf } from "../verdicts.js";
import { duration, number, percent, t } from "../words.js";
import { tabs, trouble } from "./listing.js";
import { days, item, lots, shifts, when } from "./reports-choices.js";

const FILE = "/api/reports/file";
const DAY_MS = 86_400_000;

function tile(label, value, note) {
  return h(".headline", {}, h("small", {}, label), h("b", {}, value), h("small", {}, note));
}

function exitRow({ exit, items }, report) {
  const exits = report.exits.map((each) => each.exit);
  const style = { "--colour": lookOf(exit, false, exits).colour, width: `${(100 * items) / (report.items || 1)}%` };
  return h(
    ".exit-row",
    { "data-exit": exit },
    exitMark(exit, false, exits),
    h("span.clip", {}, exitName(exit)),
    h(".bar", {}, h("i", { style })),
    h("b", {}, number(items)),
    h("span", {}, percent(items, report.items)),
  );
}

function warnings(report, keptDays) {
  const pruned = keptDays && Date.parse(report.from) < Date.now() - keptDays * DAY_MS;
  const { unconfirmed } = report.rejects;
  const texts = [
    unconfirmed > 0 && t("Rejects that may be among other product: {n}", { n: number(unconfirmed) }),
    (report.gaps.length > 0 || report.lost.records > 0) && t("Some items may be missing from these counts. The report says when."),
    pruned && t("Single items are kept for {n} days, so older ones are not in the list of every item.", { n: number(keptDays) }),
  ];
  return texts.filter(Boolean).map((text) => h("p.panel.warning.row", {}, icon("warning"), text));
}

function totals(report, keptDays) {
  const { items, rejects, failsafe, unknown, time } = report;
  const [end, ...jets] = report.exits;
  const exits = [...jets, end, unknown > 0 && { exit: null, items: unknown }].filter(Boolean);
  return [
    h(
      ".headlines",
      {},
      tile(t("Items"), number(items), [t("As of {time}", { time: when(report.made) }), report.simulated && ` · ${t("simulated")}`]),
      tile(t("Rejects"), number(rejects.items), percent(rejects.items, items)),
      tile(t("Fail-safe"), number(failsafe), percent(failsafe, items)),
      tile(t("Time sorting"), duration(time.sorting_s), t("Unplanned stops: {time}", { time: duration(time.unplanned_stops_s) })),
    ),
    warnings(report, keptDays),
    h(".exit-rows", {}, exits.map((each) => exitRow(each, report))),
  ];
}

function story(told) {
  const byName = (list, name, value) => Object.fromEntries(list.map((each) => [each[name], value(each)]));
  const { pictures, spectra } = told.evidence;
  return [
    itemDetail({
      ...told,
      exit: ["measured", "sent"].includes(told.result) ? told.ordered : told.exit,
      time_ms: Date.parse(told.seen),
      outputs: byName(told.outputs, "output", (each) => each),
      photos: byName(pictures, "view", (each) => each.data_url),
      spectra: byName(spectra, "view", (each) => ({ nm: each.wavelengths_nm, values: each.values })),
    }),
    told.lot && h("p.note", {}, t("Of lot {name}", told.lot)),
  ];
}

function downloads(query) {
  const save = (form) => async () => {
    await download(FILE, { ...query, form });
    toast(t("The file has been downloaded."));
  };
  const forms = { html: t("Report to print"), csv: t("Spreadsheet"), items: !query.item && t("Every item"), json: t("Data file") };
  const each = ([form, label]) => label && button([label, h("small", {}, form === "items" ? "CSV" : form.toUpperCase())], save(form), { icon: "download" });
  return h(".downloads", {}, Object.entries(forms).map(each));
}

/** Gives what shows a choice, or none. One report is made at a time, and only the last touched. */
function sheet(place, signal) {
  let [wanted, queue] = [null, Promise.resolve()];
  const heading = ({ title, about }) => h("header", {}, h("h2", {}, title), about && h("small", {}, about));
  const load = async (choice) => {
    if (wanted !== choice || signal.aborted) return;
    let content;
    try {
      const [report, { kept_days: keptDays }] = await Promise.all([get(FILE, choice.query), get("/api/reports/items")]);
      content = [h(".figures-place.scroll", {}, choice.query.item ? story(report) : totals(report, keptDays)), downloads(choice.query)];
    } catch (error) {
      content = trouble(error, () => show(choice));
    }
    if (wanted === choice) fill(place, heading(choice), content);
  };
  const show = (choice) => {
    wanted = choice && { ...choice };
    if (!choice) return fill(place, h("p.empty", {}, t("Choose a report.")));
    fill(place, heading(choice), h("p.empty", {}, choice.missing ? t("No item of that number is on record.") : t("Adding up…")));
    const own = wanted;
    if (!choice.missing) queue = queue.then(() => load(own)).catch(reportError);
  };
  return show;
}

export function open(root, scope) {
  const place = h(".panel.sheet");
  const show = sheet(place, scope.signal);
  const view = (label, draw) => [label, (signal) => (show(null), h(".panel.choices", {}, draw(show, signal)))];
  const views = { lots: view(t("Lot"), lots), shifts: view(t("Shift"), shifts), days: view(t("Day"), days), item: view(t("Item"), item) };
  fill(root, h(".chooser", {}, tabs(views, scope.signal)), place);
}
