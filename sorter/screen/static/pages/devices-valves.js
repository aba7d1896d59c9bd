// Each valve's cycles and misses, and the test of the jets.

import { get, post } from "../api.js";
import { button, confirm, toast } from "../controls.js";
import { h, redraw, setText } from "../dom.js";
import { icon } from "../icons.js";
import { live } from "../live.js";
import { exitMark } from "../verdicts.js";
import { moment, number, t } from "../words.js";

const COUNTS = ["cycles", "unconfirmed", "cut_short", "plc_late"];
const [COUNT_MS, TEST_MS] = [2000, 300];
const SIGNS = { opened: "check", refused: "warning", unknown: "warning" };

const doubted = (valve) => SIGNS[valve.outcome] === "warning";

function summary({ obstacle, test }) {
  const tried = test?.valves.filter((each) => ["opened", "refused"].includes(each.outcome)).length;
  const opened = test?.valves.filter((each) => each.outcome === "opened").length;
  const all = test?.valves.length;
  if (test && !test.ended) {
    const bar = h(".bar", {}, h("i", { style: { width: `${(100 * tried) / all}%` } }));
    return [h("b.row", {}, icon("warning"), t("Testing: keep clear. {n} of {all} done.", { n: tried, all })), bar];
  }
  const result = test && [
    t("Test at {time}: the PLC opened {n} of {all}.", { time: moment(test.began_ns), n: opened, all }),
    test.ended !== "done" && t(`ended.${test.ended}`),
    test.low_air && t("The air pressure was too low."),
  ];
  return [
    h("b", {}, result ? result.filter(Boolean).join(" ") : t("A test opens each jet once, in turn.")),
    h("small", {}, obstacle ? t(`obstacle.${obstacle}`) : t("Only you can tell whether air came: listen to each jet.")),
  ];
}

export function valves(layout, scope) {
  const [told, control, lanes, table] = [h(".grow.live.told", { role: "status" }), h("span"), h(".lanes-row"), h("tbody")];
  const panel = h(".panel.row.jet-test", {}, told, control);
  let [lane, lives, jets, updates] = [1, null, null, []];
  const named = (exit) => (layout.lanes > 1 ? `${exit}, ${t("lane {n}", { n: lane })}` : exit);
  const test = async (title, which) => {
    if (!(await confirm(title, t("jets.warning"), t("All clear: blow"), { icon: "air" }))) return;
    jets = await post("/api/jets/test", which);
    draw();
  };
  const replace = async (exit) => {
    const [name, which] = [named(exit), { lane, exit }];
    const text = t("Has a new valve been fitted for {name}? Its counts start again from zero.", { name });
    if (!(await confirm(t("Valve replaced"), text, t("Yes, it is new")))) return;
    lives = (await post("/api/valves/replaced", which)).valves;
    toast(t("The counts of {name} start again.", { name }));
    draw();
  };
  const row = ({ name: exit }) => {
    const [cells, since, tested] = [COUNTS.map((count) => h("td.number", { "data-count": count })), h("small"), h(".health")];
    const options = { right: "engineer", live: true, name: t("Test {name}", { name: named(exit) }) };
    const one = button(t("Test"), () => test(options.name, { lane, exit }), options);
    updates.push(() => {
      const own = (each) => each.lane === lane && each.exit === exit;
      const [life, outcome] = [lives?.find(own), jets?.test?.valves.find(own)?.outcome];
      const blind = (count) => count === "unconfirmed" && !layout.confirming_eyes.includes(exit) && !life?.[count];
      const untold = (count) => layout.tracking === "mailbox" && count !== "cycles";
      COUNTS.forEach((count, at) => {
        setText(cells[at], untold(count) ? "–" : blind(count) ? t("No eye") : number(life?.[count]));
        cells[at].classList.toggle("some", !!life?.[count]);
      });
      setText(since, life?.replaced_ns ? t("New at {time}", { time: moment(life.replaced_ns) }) : "");
      const shown = outcome === "unknown" && !jets.test.ended ? "untried" : outcome;
      redraw(tested, shown, () => (SIGNS[shown] ? [icon(SIGNS[shown]), t(`outcome.${shown}`)] : "–"));
      tested.classList.toggle("doubted", doubted({ outcome: shown }));
      one.disabled = !jets || !!jets.obstacle;
    });
    return h(
      "tr",
      { "data-exit": exit },
      h("td", {}, h(".row", {}, exitMark(exit), h(".named", {}, h("b.clip", {}, exit), since))),
      cells,
      h("td", {}, tested),
      h("td", {}, h(".actions", {}, one, button(t("New valve"), () => replace(exit), { right: "engineer" }))),
    );
  };
  const draw = () => {
    const running = !!jets?.test && !jets.test.ended;
    if (running) lane = jets.test.valves.find((each) => !["opened", "refused"].includes(each.outcome))?.lane ?? lane;
    if (jets) redraw(told, jets, summary);
    const spoilt = jets?.test && (jets.test.low_air || jets.test.valves.some((each) => each.outcome !== "opened"));
    panel.classList.toggle("warning", !!spoilt);
    redraw(control, [running, !jets || !!jets.obstacle], ([, disabled]) =>
      running
        ? button(t("End the test"), () => post("/api/mode", { wish: "stop" }), { kind: "primary", icon: "stop", right: "operate" })
        : button(t("Test all jets"), () => test(t("Test all jets"), {}), { icon: "air", right: "engineer", live: true, disabled }),
    );
    const marked = running ? [] : (jets?.test?.valves.filter(doubted).map((each) => each.lane) ?? []);
    const choice = (n) => button(n, () => ((lane = n), draw()), { pressed: n === lane, icon: marked.includes(n) ? "warning" : null });
    redraw(lanes, [lane, marked], () => [h("b", {}, t("Lane")), Array.from({ length: layout.lanes }, (_, n) => choice(n + 1))]);
    redraw(table, lane, () => ((updates = []), layout.jets.map(row)));
    for (const update of updates) update();
  };
  const count = async () => {
    do lives = (await get("/api/valves")).valves;
    while (!lives && !scope.signal.aborted);
  };
  scope.every(COUNT_MS, () => live.status && count().then(draw), () => ((lives = null), draw()));
  scope.every(TEST_MS, async () => live.status && ((jets = await get("/api/jets")), draw()), () => ((jets = null), draw()));
  scope.onStatus((status) => status || ((jets = lives = null), draw()));
  draw();
  const heads = [h("th", {}, t("Exit")), COUNTS.map((name) => h("th.number", {}, t(`count.${name}`))), h("th", {}, t("Last test")), h("th")];
  const blind = layout.jets.some((jet) => !layout.confirming_eyes.includes(jet.name));
  const note = layout.tracking === "mailbox" ? t("valves.mailbox") : blind && t("valves.no_eye");
  return [
    panel,
    layout.lanes > 1 && lanes,
    h(".panel.scroll.valves", {}, h("table", {}, h("thead", {}, h("tr", {}, heads)), table)),
    note && h("p.note", {}, note),
  ];
}
