// Each part's health, what a device sees and its references; and the valves.

import { button } from "../controls.js";
import { h, redraw, setText } from "../dom.js";
import { icon } from "../icons.js";
import { live } from "../live.js";
import { figure, number, t } from "../words.js";
import { references } from "./devices-references.js";
import { valves } from "./devices-valves.js";
import { liveView } from "./devices-view.js";

// The worst first.
const OF_DEVICE = ["device_down", "no_reference", "readings_contradict", "no_readings", "reference_due"];
const OF_LINK = ["link_lost", "plc_restarted", "plc_late", "reports_lost"];
const OF_RECORDS = ["journal_behind", "journal_down", "records_dropped", "low_disk", "recorder_down", "trace_lost"];

function alarmAmong(status, names, subject = null) {
  const standing = status.alarms.filter((each) => subject === null || each.subject === subject);
  return names.map((name) => standing.find((each) => each.alarm === name)).find(Boolean);
}

function healthOf(alarm, well, waiting = false) {
  if (alarm) return { text: t(`alarm.${alarm.alarm}`), level: alarm.stops_feeder ? "fault" : "warning" };
  return waiting ? { text: t("Starting up"), sign: "wait" } : { text: well, sign: "check" };
}

function deviceHealth(status, name) {
  if (!Object.hasOwn(status.devices, name)) return { text: t("Not in use"), sign: "minus" };
  return healthOf(alarmAmong(status, OF_DEVICE, name), t("Working"), !status.devices[name].up);
}

function partsOf(status, layout) {
  const among = (...names) => alarmAmong(status, names);
  const warming = ["starting", "warming_up"].includes(status.mode);
  const input = ([name, value]) => {
    const health = healthOf(alarmAmong(status, ["no_process_value"], name), figure(value), value === null);
    return ["input", name, health];
  };
  const broker = healthOf(among("broker_down"), t("Connected"), !status.mqtt?.connected);
  return [
    layout.tracking !== "bench" && ["link", t("PLC"), healthOf(among(...OF_LINK), t("Connected"), status.mode === "starting")],
    ["models", t("Models"), healthOf(among("inference_down", "overload"), t("Working"), warming)],
    ["records", t("Records"), healthOf(among(...OF_RECORDS), t("Being saved"))],
    status.mqtt && ["broker", t("Plant network"), broker],
    ...Object.entries(status.process).map(input),
  ].filter(Boolean);
}

const said = ({ text, level, sign }) => h(".health", {}, icon(level ?? sign), h("span", {}, text));

function partTiles(parts) {
  return parts.map(([id, name, health]) =>
    h(`.panel.part.${health.level ?? ""}`, { "data-part": id }, h("b.clip", {}, name), said(health)),
  );
}

function deviceTile(device, layout, choose) {
  const health = h(".live");
  const lanes = layout.lanes > 1 && device.lanes.length < layout.lanes && t("lane {n}", { n: device.lanes.join(", ") });
  const about = [t(`kind.${device.kind}`), lanes].filter(Boolean).join(" · ");
  const attributes = { type: "button", "data-device": device.name, onclick: () => choose(device) };
  const element = h("button.panel.device", attributes, h("b.clip", {}, device.name), h("small.clip", {}, about), health);
  const update = (status, chosen) => {
    const now = status && deviceHealth(status, device.name);
    element.ariaPressed = String(chosen === device);
    for (const level of ["warning", "fault"]) element.classList.toggle(level, now?.level === level);
    if (now) redraw(health, now, said);
  };
  return { element, update };
}

function devices(layout, scope) {
  const [parts, name, restarts, advice] = [h(".parts.live"), h("h2.clip"), h("small"), h("p.advice")];
  const unwell = (device) => live.status && deviceHealth(live.status, device.name).level;
  let chosen = layout.devices.find(unwell) ?? layout.devices[0];
  const [view, held] = [liveView(scope, () => chosen), references(scope)];
  const update = (status) => {
    if (status) redraw(parts, partsOf(status, layout), partTiles);
    for (const tile of tiles) tile.update(status, chosen);
    if (!chosen) return;
    const own = status && Object.hasOwn(status.devices, chosen.name) ? status.devices[chosen.name] : null;
    const alarm = status && alarmAmong(status, ["device_down", "readings_contradict", "no_readings"], chosen.name);
    setText(name, chosen.name);
    setText(restarts, own?.restarts ? t("Restarts: {n}", { n: number(own.restarts) }) : "");
    setText(advice, alarm ? t(`alarm.${alarm.alarm}.todo`) : "");
    held.update(status, own);
  };
  const choose = (device) => {
    chosen = device;
    view.refresh();
    update(live.status);
  };
  const tiles = layout.devices.map((device) => deviceTile(device, layout, choose));
  scope.onStatus(update);
  const detail = h(".panel.detail", {}, h("header", {}, name, restarts, view.badge), advice, view.element, held.element);
  const list = h(".devices.scroll", {}, tiles.map((tile) => tile.element));
  return [parts, chosen ? h(".sensors", {}, list, detail) : h("p.empty", {}, t("This recipe uses no camera or spectrometer."))];
}

export function open(root, scope) {
  let [tab, own] = ["devices", null];
  const draw = () =>
    redraw(root, [live.layout, tab], ([layout]) => {
      own?.end();
      own = new scope.constructor();
      if (!layout) return h("p.empty", {}, t("There is no contact with the line."));
      if (layout.tracking === "bench") return devices(layout, own);
      const to = (name, label, sign) => button(label, () => ((tab = name), draw()), { icon: sign, pressed: tab === name });
      const tabs = h(".row.tabs", {}, to("devices", t("Health and live view"), "eye"), to("valves", t("Valves"), "air"));
      return [tabs, (tab === "valves" ? valves : devices)(layout, own)];
    });
  scope.signal.addEventListener("abort", () => own?.end());
  scope.onStatus(draw);
}
