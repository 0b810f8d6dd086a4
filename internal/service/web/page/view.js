import { drawChart } from "./chart.js";
import { byID, element, faint, fill, sentence, table, tag } from "./dom.js";
import { clock, count, counted, duration, size } from "./format.js";

const none = "–";
const words = (name) => name.replaceAll("_", " ");

const incidents = {
  took_office: ["good", "became the leader", ""],
  resigned: ["good", "resigned", "It stopped cleanly."],
  fenced: ["warn", "fenced", "It found that it had been replaced, and stood down."],
  zombie_worker: ["warn", "zombie worker", "Its report was rejected: another worker has its partitions."],
};

export function showVerdict(tone, headline, ...items) {
  const verdict = byID("verdict");
  verdict.className = tone;
  verdict.hidden = false;
  fill(verdict, element("h2", "", headline), element("ul", "", items.flat().filter(Boolean)));
}

export function item(tone, label, text) {
  return element("li", "", label && tag(tone, label), sentence(text));
}

export function show(state) {
  const group = {
    symptoms: [],
    problems: [],
    topics: [],
    tables: [],
    workers: [],
    rescued: [],
    history: [],
    omitted: {},
    ...state.group,
  };
  // Ages use the clock of the process that recorded the times, not the browser's.
  const age = (time) => (time ? duration(Date.parse(group.at) - Date.parse(time)) : none);
  const timeline = state.timeline ?? [];
  const rates = ratesOf(timeline, Math.max(10_000, 2 * state.interval_ms));

  document.title = `${group.healthy ? "" : "Not healthy · "}${state.name} · icefence`;
  fill(byID("name"), state.name);
  fill(byID("served"), `Served by ${state.served_by} at ${clock(state.now_ms)}`);
  fill(byID("version"), state.version);
  verdict(group, state.gap);
  figures(group, age, rates, state.gap);
  drawChart(
    byID("lag-chart"),
    "Lag",
    timeline.map(({ t, lag }) => ({ t, value: lag })),
    state.now_ms,
  );
  drawChart(byID("rows-chart"), "Rows a second", rates, state.now_ms);

  const unknown = state.gap ? "Not known." : "";
  const leaderless = unknown || (group.leader ? "" : "Only a leader knows.");
  section(
    "topics",
    unknown || "The group reads no topic yet.",
    group.omitted.topics,
    ["Topic", "#Partitions", "#Lag", "#Longest wait", "#Recent records", "State"],
    group.topics.map((topic) => [
      topic.name,
      count(topic.partitions),
      count(topic.lag),
      age(topic.waiting_since),
      group.leader ? count(topic.recent_records) : none,
      stateOf(topic, group),
    ]),
  );
  section(
    "tables",
    unknown || "Nothing has been committed yet.",
    group.omitted.tables,
    ["Table", "#Last commit", "#Files", "#Size", "#Pending reports", "#History", "Rows in recent commits"],
    group.tables.map((one) => tableRow(one, age)),
  );
  optionalSection(
    "keyed",
    0,
    ["Table", "#Inserted", "#Updated", "#Deleted", "#Outdated", "Resolver", "Index"],
    group.tables.filter((one) => one.keyed).map(keyedRow),
  );
  optionalSection("jobs", 0, ["Table", "Job", "Progress"], group.tables.filter((one) => one.job).map(jobRow));
  optionalSection("widenings", 0, ["Table", "Column", "To", "Why not"], group.tables.flatMap(wideningRows));
  optionalSection(
    "rescued",
    group.omitted.rescued,
    ["Table", "Column", "#Recent", "#In all"],
    group.rescued.map((one) => [one.table, one.column, count(one.recent), count(one.total)]),
  );
  section(
    "workers",
    unknown || "No worker has been heard.",
    group.omitted.workers,
    ["Worker", "#Partitions", "#Heard", "Settings"],
    group.workers.map((worker) => [
      worker.name,
      count(worker.partitions),
      worker.heard_at ? `${age(worker.heard_at)} ago` : none,
      worker.settings_differ ? tag("warn", "differ") : worker.heard_at ? tag("good", "same") : none,
    ]),
  );
  section(
    "record-errors",
    leaderless || "Every record has fitted its table.",
    0,
    ["Reason", "#Recent", "#In all", ""],
    recordErrorRows(group),
  );
  section(
    "history",
    leaderless || "None.",
    0,
    ["Process", "#Epoch", "#When", "What happened"],
    group.history.map((incident) => {
      const [tone, label, meaning] = incidents[incident.kind] ?? ["warn", words(incident.kind), ""];
      return [incident.process, incident.epoch, `${age(incident.at)} ago`, [tag(tone, label), meaning]];
    }),
  );
}

function section(id, whenEmpty, omitted, headings, rows) {
  fill(
    byID(id),
    rows.length ? table(headings, rows) : faint(whenEmpty),
    omitted ? faint(`and ${count(omitted)} more`) : "",
  );
}

// optionalSection hides its card while it has no rows.
function optionalSection(id, omitted, headings, rows) {
  byID(`${id}-card`).hidden = !rows.length;
  section(id, "", omitted, headings, rows);
}

// ratesOf averages over a span, since rows land a round at a time.
function ratesOf(timeline, spanMs) {
  let [first, rows] = [0, 0];
  return timeline.slice(1).map((sample, i) => {
    rows += sample.rows;
    while (first < i && sample.t - timeline[first + 1].t >= spanMs) rows -= timeline[++first].rows;
    return { t: sample.t, value: (rows * 1000) / Math.max(1000, sample.t - timeline[first].t) };
  });
}

function verdict(group, gap) {
  const named = ({ table: name, topic, message }) =>
    (name ? `Table ${name}: ` : topic ? `Topic ${topic}: ` : "") + message;
  const paused = group.paused.group ? "The whole group" : group.paused.topics?.join(", ");
  const problems = group.problems.filter(
    (problem) => !group.symptoms.some((symptom) => symptom.message.includes(problem.message)),
  );
  const items = [
    group.symptoms.map((symptom) => item("bad", words(symptom.kind), named(symptom))),
    problems.map((problem) =>
      item("warn", !group.leader ? "last heard" : problem.benign ? "note" : "retrying", named(problem)),
    ),
    paused && item("warn", "paused", `${paused}, until \`icefence resume\`.`),
    gap && item("", "", gap),
  ];
  if (!group.healthy) showVerdict("bad", "Not healthy", ...items);
  else if (paused) showVerdict("warn", "Paused", ...items);
  else if (problems.some((problem) => !problem.benign)) showVerdict("warn", "Retrying after a fault", ...items);
  else showVerdict("good", "Healthy", ...items);
}

function figures(group, age, rates, gap) {
  const figure = (name, value, detail) =>
    element("div", "card", element("dt", "", name), element("dd", "figure", value), element("dd", "faint", detail));
  const oldest = group.topics
    .filter((topic) => topic.waiting_since)
    .sort((a, b) => Date.parse(a.waiting_since) - Date.parse(b.waiting_since))[0];
  const { leader } = group;
  fill(
    byID("figures"),
    figure(
      "Lag",
      gap ? none : count(group.lag),
      gap ? "" : `offsets in ${counted(group.topics.length + (group.omitted.topics ?? 0), "topic")}`,
    ),
    figure(
      "Longest wait",
      age(oldest?.waiting_since),
      oldest ? `for a commit, in ${oldest.name}` : group.leader ? "no record is waiting" : "",
    ),
    figure("Throughput", leader && rates.length ? count(rates.at(-1).value) : none, "rows a second"),
    figure(
      "Leader",
      leader ? `Epoch ${leader.epoch}` : gap ? none : "None",
      leader ? leader.coordinator + (leader.since ? `, for ${age(leader.since)}` : "") : "",
    ),
  );
}

function stateOf(topic, group) {
  const symptom = group.symptoms.find((one) => one.topic === topic.name);
  if (topic.paused) return tag("warn", "paused");
  if (symptom) return tag("bad", words(symptom.kind));
  if (topic.obstacle) return [tag("warn", "held up"), ...sentence(topic.obstacle)];
  if (!group.leader) return tag("bad", "no leader");
  return tag("good", topic.lag || topic.recent_records ? "running" : "idle");
}

function tableRow({ name, pending, history, commits = [] }, age) {
  const chips = commits.map((commit) =>
    Object.assign(element("span", "", count(commit.rows)), {
      title:
        `${clock(commit.at)}: ${counted(commit.rows, "row")} in ${counted(commit.files, "file")}, ` +
        size(commit.bytes),
    }),
  );
  const [last] = commits;
  return [
    name,
    ...(last ? [`${age(last.at)} ago`, count(last.files), size(last.bytes)] : [none, none, none]),
    count(pending),
    age(history?.since),
    element("div", "commits", chips),
  ];
}

function keyedRow({ name, keyed: { inserted, updated, deleted, outdated, resolver, index } }) {
  return [
    name,
    ...[inserted, updated, deleted, outdated].map((rows) => count(rows ?? 0)),
    resolver ?? none,
    index ? [tag("warn", "building"), `${count(index.indexed)} of ${counted(index.rows, "row")}`] : none,
  ];
}

function jobRow({ name, job: { kind, changes = [], bytes_done: done = 0, bytes_left: left = 0, redriven, problem } }) {
  const progress = [
    done + left ? `${size(done)} of ${size(done + left)}` : "starting",
    redriven && `${counted(redriven, "dead letter")} redriven`,
  ];
  return [
    name,
    [tag("good", kind), changes.map(({ column, to }) => `${column} to ${to}`).join(", ")],
    [progress.filter(Boolean).join(", "), problem && element("p", "", tag("warn", "retrying"), problem)],
  ];
}

function wideningRows({ name, refused_widenings: refused = [] }) {
  return refused.map(({ column, to, reason, bytes, command }) => [
    name,
    column,
    to,
    [bytes ? `${reason} (${size(bytes)})` : reason, command && element("p", "", element("code", "command", command))],
  ]);
}

function recordErrorRows(group) {
  const totals = Object.entries(group.misfits ?? {}).sort(([, a], [, b]) => b - a);
  return totals.map(([reason, total]) => {
    const recent = group.topics.reduce((sum, topic) => sum + (topic.recent_misfits?.[reason] ?? 0), 0);
    const bar = element("span", "bar");
    bar.style.width = `${(100 * total) / totals[0][1]}%`;
    return [reason, count(recent), count(total), bar];
  });
}
