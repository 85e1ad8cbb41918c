"use strict";
// The list of cases. Their text enters the page through `append` alone, which never reads it as HTML.
const PAGE = 50;
const byId = (id) => document.getElementById(id);
const tones = JSON.parse(byId("tones").textContent);
const cases = JSON.parse(byId("data").textContent).map(([summary, detail]) => ({ ...summary, detail }));
const filters = ["search", "status", "skill", "gate", "change", "group"];
let matches = [];

function element(name, className, ...children) {
  const made = document.createElement(name);
  if (className) made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

const chip = (status, text = status) => element("span", `chip ${tones[status] ?? "muted"}`, text);
const isWrong = (status) => status !== "passed" && status !== "no pass mark";

function passages(rows) {
  return element("dl", "", rows.flatMap(([label, text, classes = "", aside]) => [
    element("dt", "", label),
    element("dd", classes, text, aside && element("small", "", aside)),
  ]));
}

function grades(rows) {
  const columns = ["grade", "grader", "expected", "actual", "reason"];
  const body = rows.map(([status, ...texts]) => element("tr", "", [chip(status), ...texts].map((content, at) => {
    const cell = element("td", "", content);
    cell.dataset.label = columns[at];
    return cell;
  })));
  const head = element("tr", "", columns.map((name) => element("th", "", name)));
  return element("table", "stack grades", element("thead", "", head), element("tbody", "", body));
}

function detail(each) {
  if (!each.detail) {
    return element("p", "notice", "To keep this page quick, this case's detail is left out. trials.jsonl has it.");
  }
  const [about, trials] = each.detail;
  const opened = Math.max(trials.findIndex(([, wrong]) => wrong), 0);
  return element("div", "detail", passages(about), trials.map(([heading, wrong, told, graded], at) => {
    const title = element("summary", wrong ? "fail" : "", heading);
    const trial = element("details", "trial", title, passages(told), graded.length && grades(graded));
    trial.open = at === opened;
    return trial;
  }));
}

function fault([where, expected, actual, reason]) {
  const side = (label, text) => text && element("span", label, element("small", "", `${label} `), text);
  return element("span", "fault", element("small", "", where), side("expected", expected), side("actual", actual),
    !expected && element("span", "", reason));
}

function row(each) {
  const wrong = Object.entries(each.skills).filter(([, status]) => isWrong(status));
  const summary = element("summary", "",
    element("span", "title", chip(each.status), element("b", "", each.id),
      wrong.length && element("small", tones[each.status], `in ${wrong.map(([skill]) => skill).join(", ")}`),
      each.remarks.map((remark) => element("span", "chip muted", remark))),
    element("span", "input", each.input),
    each.fault && fault(each.fault));
  const made = element("details", "case", summary);
  summary.addEventListener("click", () => made.append(detail(each)), { once: true });
  return made;
}

function showMore() {
  const list = byId("list");
  list.append(...matches.slice(list.childElementCount, list.childElementCount + PAGE).map(row));
  byId("more").hidden = list.childElementCount === matches.length;
  const [shown, found, all] = [list.childElementCount, matches.length, cases.length].map((n) => n.toLocaleString("en"));
  byId("found").textContent = `${found} of ${all} match, the worst first.${shown === found ? "" : ` ${shown} are shown.`}`;
}

function textOf(each) {
  each.text ??= [each.id, each.input, each.remarks, each.fault, each.detail].flat(Infinity)
    .filter((part) => typeof part === "string").join("\n").toLowerCase();
  return each.text;
}

function filter() {
  const [search, status, skill, gate, change, group] = filters.map((id) => byId(id).value);
  const wanted = search.trim().toLowerCase();
  matches = cases.filter((each) => {
    const own = skill ? each.skills[skill] : each.status;
    return own
      && (!status || own === status || (status === "not passed" && isWrong(own)))
      && (!gate || each.gates.includes(gate))
      && (!change || each.changes.includes(change))
      && (!group || each.groups.includes(group))
      && (!wanted || textOf(each).includes(wanted));
  });
  byId("list").replaceChildren();
  showMore();
}

function offer(id, valuesOf) {
  const values = [...new Set(cases.flatMap(valuesOf))].sort();
  for (const value of values) byId(id).add(new Option(value, value));
  byId(id).hidden = !values.length;
}

offer("skill", (each) => Object.keys(each.skills));
offer("gate", (each) => each.gates);
offer("change", (each) => each.changes);
offer("group", (each) => each.groups);
for (const id of filters) byId(id).addEventListener("input", filter);
for (const link of document.querySelectorAll("[data-gate]")) {
  link.addEventListener("click", () => {
    for (const id of filters) byId(id).value = id === "gate" ? link.dataset.gate : "";
    filter();
  });
}
byId("more").addEventListener("click", showMore);
filter();
