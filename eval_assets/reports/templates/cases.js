"use strict";
// The list of cases. Their text enters the page through `append` alone, which never reads it as HTML.
// The address holds the filters and the open case, as in #cases?status=failed&case=c7, and the list follows it.
const FIRST_PAGE = 15;
const NEXT_PAGE = 50;
const LONG_TEXT = 900;
const byId = (id) => document.getElementById(id);
const { statuses, changes } = JSON.parse(byId("tones").textContent);
const tones = Object.fromEntries([...statuses, ...changes]);
const filters = ["search", "status", "skill", "gate", "change", "group"];
const cases = [];
const lines = byId("data").textContent.split("\n");
for (let at = 0; at + 1 < lines.length; at += 2) {
  cases.push({ skills: {}, gates: [], groups: [], remarks: [], faults: [], ...JSON.parse(lines[at]), detail: lines[at + 1] });
}
let matches = [];
let shown = 0;
let linkedCase = "";
let isTyping = false;

function element(name, className, ...children) {
  const made = document.createElement(name);
  if (className) made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

const link = (address, text) => Object.assign(element("a", "", text), { href: address });
const chip = (word) => word && element("span", `chip ${tones[word] ?? "muted"}`, word);
const isWrong = (status) => status && status !== "passed" && status !== "no pass mark";
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

// A long text shows its start, and a button for the rest.
function folded(block, text) {
  if (text.length <= LONG_TEXT && text.split("\n", 14).length < 14) return block;
  block.classList.add("folded");
  const label = `Show all ${count(text.length, "character")}`;
  const button = element("button", "unfold", label);
  button.addEventListener("click", () => {
    button.textContent = block.classList.toggle("folded") ? label : "Show less";
  });
  return element("div", "", block, button);
}

function passages(rows) {
  return element("dl", "", rows.flatMap(([label, text, classes = "", aside]) => [
    element("dt", "", label),
    element("dd", classes, folded(element("div", "", text), text), aside && element("small", "", aside)),
  ]));
}

function grades(rows) {
  const columns = ["grade", "grader", "expected", "actual", "reason"];
  const body = rows.map(([status, ...texts]) => element("tr", "", [status, ...texts].map((text, at) => {
    const cell = element("td", "", at ? text && folded(element("div", "", text), text) : chip(status));
    cell.dataset.label = columns[at];
    return cell;
  })));
  const head = element("tr", "", columns.map((name) => element("th", "", name)));
  return element("table", "stack grades", element("thead", "", head), element("tbody", "", body));
}

// Outputs in columns. Every second piece of a text is one that differs.
function sideBySide([heads, fields], className) {
  const columns = heads.map(([title, status, address], column) => {
    const mark = status ? "mark" : column ? "ins" : "del";
    const texts = fields.map(([name, sides]) => {
      const pieces = sides[column].map((piece, at) => (at % 2 && piece ? element(mark, "", piece) : piece));
      const text = sides[column].join("");
      const block = element("span", `text${sides.some((side) => side.length > 1) ? "" : " muted"}`,
        name !== "output" && element("small", "", `${name}: `), text ? pieces : element("small", "", "absent"));
      // A fold must not hide a difference.
      const upToLastDifference = sides[column].slice(0, -1).join("");
      return upToLastDifference.length > LONG_TEXT / 3 ? block : folded(block, text);
    });
    const head = element("span", "head", address ? link(address, title) : title, " ", chip(status));
    return element("span", "side", head, texts);
  });
  return element("span", `sides ${className}`, columns);
}

// An image or a PDF of an input. Only the first case that has the file holds its content.
function attachment(name) {
  const url = cases.find((each) => each.media?.[name])?.media[name];
  if (!url) return element("small", "", `This page leaves out ${name}.`);
  if (!url.startsWith("data:image/")) return Object.assign(link(url, "Save the input's PDF"), { download: name });
  return Object.assign(element("img"), { src: url, alt: "An image in the input" });
}

function detail(each) {
  const address = link(`#cases?${new URLSearchParams({ case: each.id })}`, "Link to this case");
  const copy = navigator.clipboard && element("button", "unfold", "Copy link");
  copy?.addEventListener("click", async () => {
    copy.textContent = await navigator.clipboard.writeText(address.href).then(() => "Copied", () => "Copy the link on the left");
  });
  const share = element("p", "share", address, copy);
  const found = JSON.parse(each.detail);
  if (!found) {
    const why = "To keep this page quick, this case's detail is left out. trials.jsonl has it.";
    return element("div", "detail", share, element("p", "notice", why));
  }
  const opened = Math.max(found.trials.findIndex(([, wrong]) => wrong), 0);
  const trials = found.trials.map(([heading, wrong, told, graded], at) => {
    const title = element("summary", wrong ? "fail" : "", heading);
    const trial = element("details", "trial", title, passages(told), graded.length && grades(graded));
    trial.open = at === opened;
    return trial;
  });
  const repeats = trials.splice(found.planned ?? 0);
  const title = element("summary", "", `${count(repeats.length, "more trial")}, outside the score`);
  const rest = repeats.length && element("details", "repeats", title, repeats);
  if (rest) rest.open = opened >= found.planned;
  const beside = found.beside && sideBySide(found.beside, "whole");
  const media = each.media && element("p", "media", Object.keys(each.media).map(attachment));
  return element("div", "detail", share, passages(found.about), media, beside, trials, rest);
}

// `isShown` says that the row has the output already.
function fault([, where, expected, actual, reason], isShown) {
  const side = (label, text) => text && element("span", label, element("small", "", `${label} `), text);
  return element("span", "fault", element("small", "", where), side("expected", expected),
    (expected || !isShown) && side("actual", actual), !expected && element("span", "", reason));
}

function row(each) {
  const skill = byId("skill").value;
  const status = each.skills[skill] ?? each.status;
  const wrong = Object.keys(each.skills).filter((name) => isWrong(each.skills[name]) && (!skill || name === skill));
  const first = each.faults.find(([of]) => !skill || !of || of === skill);
  const summary = element("summary", "",
    element("span", "title", chip(status), element("b", "", each.id),
      wrong.length && element("small", tones[status], `in ${wrong.join(", ")}`),
      !each.remarks.some((remark) => remark.startsWith(`${each.change} in `)) && chip(each.change),
      each.remarks.map((remark) => element("span", `chip ${tones[remark.split(" in ")[0]] ?? "muted"}`, remark))),
    element("span", "input", each.input),
    first && fault(first, each.glimpse),
    each.glimpse && sideBySide(each.glimpse, "glimpse"));
  const made = element("details", "case", summary);
  const fill = () => made.childElementCount > 1 || made.append(detail(each));
  summary.addEventListener("click", () => {
    fill();
    if (!made.open || linkedCase === each.id) {
      linkedCase = made.open ? "" : each.id;
      record("cases");
    }
  });
  if (each.id === linkedCase) {
    fill();
    made.open = true;
  }
  return made;
}

function showMore(more) {
  const next = matches.slice(shown, shown + more);
  byId("list").append(...next.map(row));
  shown += next.length;
  byId("more").hidden = shown === matches.length;
  const variants = (among) => among.filter((each) => each.variant).length;
  const [own, all] = [variants(matches), variants(cases)];
  const share = (n, total, noun) => `${n.toLocaleString("en")} of ${count(total, noun)}`;
  const found = share(matches.length - own, cases.length - all, "case") + (all ? ` and ${share(own, all, "variant")}` : "");
  byId("found").textContent = `${found} match.${shown < matches.length ? ` The first ${shown} are shown.` : ""}`;
}

// Lower case with no accents. Letters such as ø have no accent to take off, so they are spelt out.
const SPELT = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i" };
const plain = (text) => (/^[\0-\x7f]*$/.test(text) ? text.toLowerCase()
  : text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]|[ßæœøłđı]/g, (letter) => SPELT[letter] ?? ""));

function textOf(each) {
  if (each.text === undefined) {
    const { about = [], trials = [], beside } = JSON.parse(each.detail) ?? {};
    const told = [...about, ...trials.flatMap(([, , events]) => events)].map(([, text]) => text);
    const graded = trials.flatMap(([, , , rows]) => rows.map((texts) => texts.slice(2)));
    const compared = beside?.[1].flatMap(([, sides]) => sides.map((pieces) => pieces.join("")));
    each.text = plain([each.id, each.input, each.remarks, each.faults, told, graded, compared].flat(2).join("\n"));
  }
  return each.text;
}

function filter() {
  const [search, status, skill, gate, change, group] = filters.map((id) => byId(id).value);
  const words = [...plain(search).matchAll(/"([^"]+)"|[^\s"]+/g)].map(([word, phrase]) => phrase ?? word);
  matches = cases.filter((each) => {
    const own = skill ? each.skills[skill] : each.status;
    return (!skill || own)
      && (!status || own === status || (status === "not passed" && isWrong(own)))
      && (!gate || each.gates.includes(gate))
      && (!change || each.change === change)
      && (!group || each.groups.includes(group))
      && words.every((word) => textOf(each).includes(word));
  });
  if (words.length) {
    const wanted = plain(search.trim());
    const closeness = (id) => (id === search.trim() ? 0 : plain(id) === wanted ? 1 : plain(id).includes(wanted) ? 2 : 3);
    matches = matches.map((each) => [closeness(each.id), each]).sort(([a], [b]) => a - b).map(([, each]) => each);
  }
  // The case that the address names is on the first page, however far down the list it belongs.
  const place = matches.findIndex((each) => each.id === linkedCase);
  if (place >= FIRST_PAGE) matches.unshift(...matches.splice(place, 1));
  byId("missing").hidden = !linkedCase || place >= 0;
  byId("missing").textContent = `This list has no case ${linkedCase}.`;
  byId("clear").hidden = filters.every((id) => !byId(id).value);
  byId("list").replaceChildren();
  shown = 0;
  showMore(FIRST_PAGE);
}

function address(section) {
  const chosen = filters.map((id) => [id, byId(id).value]).concat([["case", linkedCase]]).filter(([, value]) => value);
  return `#${section}${chosen.length ? `?${new URLSearchParams(chosen)}` : ""}`;
}

// Each change is a step for Back, except that the letters of one search make one step.
function record(section, byTyping = false) {
  history[byTyping && isTyping ? "replaceState" : "pushState"](null, "", address(section));
  isTyping = byTyping;
}

function followAddress() {
  const [section, query] = location.hash.slice(1).split(/\?(.*)/);
  const chosen = new URLSearchParams(query);
  for (const id of filters) {
    const control = byId(id);
    const value = chosen.get(id) ?? "";
    control.value = value;
    if (control.value !== value) { // a link from another run may name what this run lacks
      control.add(new Option(value, value, false, true));
      control.hidden = false;
    }
  }
  linkedCase = chosen.get("case") ?? "";
  isTyping = false;
  filter();
  const target = (section === "cases" && document.querySelector(".case[open]")) || (section && byId(section));
  if (target) target.scrollIntoView();
}

function offer(id, valuesOf, order = []) {
  const present = new Set(cases.flatMap(valuesOf).filter(Boolean));
  const values = new Set([...order.filter((value) => present.has(value)), ...[...present].sort()]);
  for (const value of values) byId(id).add(new Option(value, value));
  byId(id).hidden = !values.size;
}

offer("status", (each) => [each.status, ...Object.values(each.skills)], statuses.map(([name]) => name));
offer("skill", (each) => Object.keys(each.skills));
offer("gate", (each) => each.gates);
offer("change", (each) => each.change, changes.map(([name]) => name));
offer("group", (each) => each.groups);
for (const id of filters) {
  byId(id).addEventListener("input", () => {
    linkedCase = "";
    record("cases", id === "search");
    filter();
  });
}
for (const each of document.querySelectorAll("nav a")) {
  each.addEventListener("click", (event) => { // moving to a section keeps the filters
    event.preventDefault();
    linkedCase = "";
    record(each.hash.slice(1));
    byId(each.hash.slice(1)).scrollIntoView();
  });
}
byId("more").addEventListener("click", () => showMore(NEXT_PAGE));
addEventListener("popstate", followAddress);
followAddress();
