// Runs in a page that is being measured. It only listens.
async () => {
  const { live } = await import("/static/live.js");
  const { onBelt } = await import("/static/items.js");
  const probe = (window.probe = { waitsMs: {}, intervalsMs: [], longTasksMs: [], lostMs: [] });
  const pending = new Map(); // the time of each verdict that has yet to be drawn
  let [lastMs, heard] = [null, true];

  // A task that is posted during a frame runs once that frame has been handed on for display.
  const painted = (job) => scheduler.postTask(job, { priority: "user-blocking" });

  live.addEventListener("message", ({ detail }) => {
    for (const each of detail.decided) if (!pending.has(each.item)) pending.set(each.item, each.time_ms);
  });
  addEventListener("drawn", () => {
    const nowMs = performance.now();
    if (lastMs !== null) probe.intervalsMs.push(nowMs - lastMs);
    lastMs = onBelt.size ? nowMs : null; // an empty belt is not drawn again
    const drawn = [...pending].filter(([item]) => onBelt.get(item)?.decided);
    pending.clear();
    painted(() => drawn.forEach(([item, timeMs]) => (probe.waitsMs[item] ??= Date.now() - timeMs)));
  });
  new PerformanceObserver((list) => probe.longTasksMs.push(...list.getEntries().map((each) => each.duration)))
    .observe({ type: "longtask" });
  new MutationObserver(() => {
    const lost = document.body.classList.contains("lost");
    if (lost && heard) requestAnimationFrame(() => painted(() => probe.lostMs.push(Date.now())));
    heard = !lost;
  }).observe(document.body, { attributeFilter: ["class"] });
}
