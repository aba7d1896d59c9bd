// What is wrong now and what to do, what was wrong before, and who changed what.

import { get, post } from "../api.js";
import { button, dialog, toast } from "../controls.js";
import { fill, h, redraw } from "../dom.js";
import { byUrgency } from "../header.js";
import { icon } from "../icons.js";
import { live } from "../live.js";
import { duration, moment, number, t } from "../words.js";
import { alarmTitle, changeText, person } from "./alarms-words.js";
import { pagedList, tabs } from "./listing.js";

const OPERATE = { right: "operate", live: true };
const SEEN_AFTER_MS = 700; // so that a touch meant for another alarm cannot acknowledge a new one
const STORED_WITHIN_MS = 1500;

const keyOf = (each) => JSON.stringify([each.alarm, each.subject, each.since_ns]);
const levelOf = (each) => (each.stops_feeder ? "fault" : "warning");

function details(title, facts) {
  const lines = facts.filter(([, text]) => text).map(([name, text]) => [h("dt", {}, name), h("dd", {}, text)]);
  dialog(title, () => h("dl", {}, lines), "wide.alarm-details");
}

async function explain(each) {
  const { cause, remedy } = (await get("/api/alarms/meanings"))[each.alarm];
  details(alarmTitle(each), [
    [t("What to do"), t(`alarm.${each.alarm}.todo`)],
    [t("Cause"), cause],
    [t("For the engineer"), remedy],
    [t("Detail"), each.detail],
    [t("Acknowledged by"), each.acknowledged_by],
    [t("Code"), each.alarm],
  ]);
}

async function acknowledge(alarms) {
  const seen = alarms.map(({ alarm, subject, since_ns }) => ({ alarm, subject, since_ns }));
  const { left } = await post("/api/alarms/acknowledge", { alarms: seen });
  if (left.length) toast(t("An alarm changed meanwhile. Look at the list again."));
}

function card(each, newest) {
  const { cleared_ns: cleared, acknowledged_by: by, times } = each;
  const facts = [
    cleared ? h("b", {}, t("Over since {time}", { time: moment(cleared) })) : each.stops_feeder && h("b", {}, t("The feeder is stopped")),
    cleared ? t("Began {time}", { time: moment(each.since_ns) }) : t("Since {time}", { time: moment(each.since_ns) }),
    times > 1 && t("{n} times since {time}", { n: number(times), time: moment(each.first_ns) }),
    by && [icon("check"), t("Acknowledged by {name}", { name: person(by) })],
  ];
  return h(
    `article.panel.alarm.${cleared ? "over" : levelOf(each)}.${by ? "seen" : ""}`,
    { "data-alarm": each.alarm },
    icon(levelOf(each)),
    h(
      ".grow",
      {},
      h("h2", {}, alarmTitle(each)),
      !cleared && h("p.todo", {}, t(`alarm.${each.alarm}.todo`)),
      h(".about", {}, facts.filter(Boolean).map((fact) => h("span", {}, fact))),
    ),
    h(
      ".buttons",
      {},
      !by && button(t("Acknowledge"), () => acknowledge([each]), { ...OPERATE, kind: "primary", disabled: each.fresh }),
      button(t("Details"), () => explain(newest())),
    ),
  );
}

function now(signal) {
  const [list, all] = [h(".alarm-list.scroll"), h(".all")];
  const places = new Map(); // by key: its element, the alarm as it is now, and when it was first drawn
  const inView = ({ element }) => {
    const [title, frame] = [element.querySelector("h2"), list].map((each) => each.getBoundingClientRect());
    return title.top >= frame.top && title.bottom <= frame.bottom;
  };
  const awaiting = () => [...places.values()].filter(({ alarm }) => !alarm.fresh && !alarm.acknowledged_by);
  // As the finger lands, since a password may be asked for before anything is sent.
  let touched = [];
  all.addEventListener("click", () => (touched = awaiting().filter(inView).map(({ alarm }) => alarm)), { capture: true });
  const allButton = (any) =>
    button(t("Acknowledge all on show"), () => touched.length && acknowledge(touched), { ...OPERATE, icon: "check", disabled: !any });

  const draw = () => {
    const alarms = byUrgency(live.status ? [...live.status.alarms, ...live.status.cleared_alarms] : []);
    const keys = alarms.map(keyOf);
    for (const key of [...places.keys()]) if (!keys.includes(key)) places.delete(key);
    for (const [at, each] of alarms.entries()) {
      const place = places.get(keys[at]) ?? { element: h(""), drawnMs: performance.now() };
      places.set(keys[at], place);
      if (place.at !== at) Object.assign(place, { at, movedMs: performance.now() });
      place.alarm = { ...each, fresh: performance.now() - place.drawnMs < SEEN_AFTER_MS };
      const fresh = performance.now() - place.movedMs < SEEN_AFTER_MS; // it may have come under a finger
      redraw(place.element, { ...place.alarm, fresh, detail: null }, (alarm) => card(alarm, () => place.alarm));
    }
    const standing = live.status?.alarms.length;
    redraw(list, [keys, standing], () => {
      if (!live.status) return h(".calm", {}, icon("lost"), h("p", {}, t("Alarms are not known while there is no contact.")));
      const cards = keys.map((key) => places.get(key).element);
      return [
        standing ? cards.slice(0, standing) : h(".calm", {}, icon("check"), h("p", {}, t("No alarm now"))),
        cards.length > standing && [h("h3", {}, t("Came and went, and nobody has acknowledged them")), cards.slice(standing)],
      ];
    });
    redraw(all, awaiting().length > 0, allButton);
  };
  live.addEventListener("status", draw, { signal });
  draw();
  return [all, list];
}

const cells = (...contents) => contents.map((each) => h("span", {}, each));

function table(kind, headings, list) {
  const refresh = button(t("Refresh"), list.reload, { icon: "refresh" });
  return [h(".all", {}, refresh), h(`.panel.log.${kind}`, {}, h(".entry.heading", {}, cells(...headings)), list)];
}

function historyRow(each) {
  const { ended, ended_ns: endedNs, seconds, acknowledged_by: by } = each;
  const time = endedNs && moment(endedNs);
  const stood = ended === "standing" ? null : duration(seconds);
  const row = button(null, () => explain(each), { kind: "entry" });
  row.dataset.alarm = each.alarm;
  const sign = h(`span.sign.${ended === "standing" ? levelOf(each) : ""}`, {}, icon(levelOf(each)));
  const title = [h("b", {}, alarmTitle(each)), each.stops_feeder && h("small", {}, t("Stops the feeder"))];
  return fill(
    row,
    cells(moment(each.since_ns)),
    h("span.row", {}, sign, h("span", {}, title)),
    cells(stood ? [stood, h("small", {}, t(`ended.${ended}`, { time }))] : h("b", {}, t("Still on at {time}", { time: moment(Date.now() * 1e6) }))),
    cells(by ? [person(by), h("small", {}, moment(each.acknowledged_ns))] : "–"),
  );
}

function history(signal) {
  const load = async (before) => {
    const { alarms, next } = await get("/api/alarms/history", { before });
    return [alarms.map(historyRow), next];
  };
  const list = pagedList(load, () => t("No alarm is on record."));
  const standing = () => JSON.stringify(live.status?.alarms.map((each) => [keyOf(each), each.acknowledged_by]));
  // It follows the line, unless somebody has scrolled back to read.
  let [drawn, timer] = [standing(), null];
  const follow = () => {
    if (drawn === standing() || timer) return;
    drawn = standing();
    timer = setTimeout(() => ((timer = null), signal.aborted || list.scrollTop || list.reload()), STORED_WITHIN_MS);
  };
  live.addEventListener("status", follow, { signal });
  return table("history", [t("Began"), t("Alarm"), t("Lasted"), t("Acknowledged by")], list);
}

function changeRow(each) {
  const [time, text] = [moment(each.time_ns), changeText(each)];
  const facts = [[t("Time"), time], [t("Who"), each.who], [t("What"), text], [t("Detail"), each.what]];
  const row = button(null, () => details(t("Change"), facts), { kind: "entry" });
  return fill(row, cells(time, person(each.who), [h("b", {}, text), each.facts.summary && h("small.clip", {}, each.facts.summary)]));
}

function changes() {
  const load = async (before) => {
    const { changes: found, next } = await get("/api/changes", { before });
    return [found.map(changeRow), next];
  };
  return table("changes", [t("Time"), t("Who"), t("What")], pagedList(load, () => t("No change is on record.")));
}

export function open(root, scope) {
  const views = { now: [t("Now"), now], history: [t("History"), history], changes: [t("Changes"), changes] };
  fill(root, tabs(views, scope.signal));
}
